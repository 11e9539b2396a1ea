import { type ChildProcess, spawn } from 'node:child_process';
import { COUNT_MEMORY_KILLS } from '../../../machines/workloads/memory-kills.ts';

/**
 * The keeper leads a workload's process group and outlives the agent. It is a shell because that starts in a
 * millisecond and costs almost no memory. The script is fixed: the workload's words reach it only as "$@".
 *
 * 1. It waits for its input to close, which also happens if the agent dies, and goes on only if `run.json`
 *    names its pid. So whatever runs has been recorded, and whatever was recorded runs.
 * 2. The left side runs the command and writes `exit`. Then it asks what is left of the group to end, and
 *    insists after two seconds. Before and after the command it notes the count of kills for memory.
 * 3. The right side appends the output to `log`, moving that to `log.1` when it is full. It goes on reading
 *    when it cannot write, so a full disk stops no workload. At the end of the output it ends the group.
 */
const SCRIPT = `
trap '' TERM HUP INT PIPE
troupe_folder=$1 troupe_cap=$2 troupe_path=$3 troupe_interactive=$4
shift 4
read -r troupe_line
read -r troupe_line <"$troupe_folder/run.json"
case $troupe_line in *'"pid":'$$,*) ;; *) exit ;; esac
${COUNT_MEMORY_KILLS}
troupe_count_kills
(umask 077; printf '%s\\n' "$troupe_counter" "$troupe_kills" >"$troupe_folder/memory-kills")
{
  (
    trap - TERM HUP INT; echo >&3; trap - PIPE
    [ -z "$troupe_interactive" ] || exec "$@" <&4 >&4 2>&4 3>&- 4>&-
    exec "$@" 2>&1 3>&- </dev/null
  )
  troupe_code=$?
  troupe_count_kills
  echo "$troupe_kills" >>"$troupe_folder/memory-kills"
  echo $troupe_code 1<>"$troupe_folder/exit"
  kill -s TERM 0
  exec >&- 3>&- 4>&-
  PATH=$troupe_path
  sleep 2
  kill -s KILL 0
} | {
  exec 3>&- 4>&-
  umask 077
  export PATH="$troupe_path" LC_ALL=C
  while troupe_line=$(dd bs=4096 count=128 2>&1 >>"$troupe_folder/log"); :; do
    case $troupe_line in
      '0+0 records in'*) break ;;
      *'records in'*) ;;
      *) cat >/dev/null; break ;;
    esac
    [ $(wc -c <"$troupe_folder/log") -lt "$troupe_cap" ] || mv -f "$troupe_folder/log" "$troupe_folder/log.1"
  done
  kill -s KILL 0
}
`;

export interface Launch {
  readonly folder: string;
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  readonly logBytes: number;
  readonly interactive?: boolean;
}

/** Descriptor 3 gets a line when the command is about to run. Descriptor 4 is an interactive one's input and output. */
export function spawnKeeper({ folder, command, cwd, env, logBytes, interactive }: Launch): ChildProcess {
  const toolPath = `/usr/bin:/bin:${process.env.PATH ?? '/usr/local/bin'}`;
  return spawn(
    '/bin/sh',
    ['-c', SCRIPT, 'troupe-keeper', folder, String(logBytes), toolPath, interactive ? 'yes' : '', ...command],
    {
      cwd,
      env,
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore', 'pipe', interactive ? 'pipe' : 'ignore'],
    },
  );
}
