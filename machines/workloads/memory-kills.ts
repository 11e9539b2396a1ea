/**
 * Shell text that finds the file in which Linux counts the processes of the shell's own cgroup that it has killed
 * for memory, `troupe_counter`, and defines `troupe_count_kills`, which reads it into `troupe_kills`. Both stay
 * empty where there is no such file. It uses only built-ins, since an image may have nothing but its shell.
 */
export const COUNT_MEMORY_KILLS = `troupe_counter=
[ ! -r /proc/self/cgroup ] || while IFS=: read -r troupe_key troupe_value troupe_group; do
  case ,$troupe_value, in
    ,,) troupe_counter=\${troupe_counter:-/sys/fs/cgroup$troupe_group/memory.events} ;;
    *,memory,*)
      troupe_counter=/sys/fs/cgroup/memory$troupe_group/memory.oom_control
      [ -r "$troupe_counter" ] || troupe_counter=/sys/fs/cgroup/memory/memory.oom_control ;;
  esac
done </proc/self/cgroup
[ -r "$troupe_counter" ] || troupe_counter=
troupe_count_kills() {
  troupe_kills=
  [ -z "$troupe_counter" ] || while read -r troupe_key troupe_value; do
    [ "$troupe_key" != oom_kill ] || troupe_kills=$troupe_value
  done <"$troupe_counter"
}`;
