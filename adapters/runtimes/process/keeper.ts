import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { COUNT_MEMORY_KILLS } from '../../../machines/workloads/memory-kills.ts';
import { signalGroup } from './table.ts';

/**
 * The keeper leads a workload's process group and outlives the agent. It is a shell because that starts in a
 * millisecond and costs almost no memory. The script is fixed: the workload's words reach it only as "$@".
 *
 * 1. It waits for a word on its line, or for that to close as the agent dies, and goes on only if `run.json`
 *    names its pid. So whatever runs has been recorded, and whatever was recorded runs.
 * 2. The left side runs the command and writes `exit`. Then it asks what is left of the group to end, and
 *    insists after two seconds. Before and after the command it notes the count of kills for memory.
 * 3. The right side appends the output to `log`, moving that to `log.1` when it is full. It goes on reading
 *    when it cannot write, so a full disk stops no workload. At the end of the output, which a short count
 *    of records shows, it ends the group.
 */
const SCRIPT = `
trap '' TERM HUP INT PIPE
troupe_folder=$1 troupe_cap=$2 troupe_path=$3 troupe_interactive=$4
shift 4
read -r troupe_line <&3
read -r troupe_line <"$troupe_folder/run.json"
case $troupe_line in *'"pid":'$$,*) ;; *) exit ;; esac
${COUNT_MEMORY_KILLS}
troupe_count_kills
printf '%s\\n' "$troupe_counter" "$troupe_kills" >>"$troupe_folder/memory-kills"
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
  exec >&- 4>&-
  read -r troupe_line <&3
  PATH=$troupe_path
  sleep 2
  kill -s KILL 0
} | {
  exec 3>&- 4>&-
  umask 077
  export PATH="$troupe_path" LC_ALL=C
  while troupe_line=$(exec dd bs=4096 count=128 2>&1 >>"$troupe_folder/log"); troupe_code=$?; :; do
    case $troupe_code:$troupe_line in
      *:'0+0 records in'*) break ;;
      0:[0-9]*'records in'*) [ $((\${troupe_line%% *})) -eq 128 ] || break ;;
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

/** A keeper that has been started, and waits to be recorded. */
export interface Keeper {
  readonly pid: number;
  /** An interactive command's input and output. */
  readonly terminal?: Duplex;
  /** Whether `ended` resolves before the pid can pass to another process. */
  readonly isOurChild: boolean;
  /** Lets it go on. Resolves when the command is about to run, or never will. */
  release(): Promise<void>;
  /** True once it has ended, or false if that can no longer be told. */
  readonly ended: Promise<boolean>;
}

/** For so long a keeper whose command has ended waits on its line, which spares a short one a `sleep`. */
const LINE_OPEN_MS = 250;

/** Descriptor 3 is the keeper's line to us. Descriptor 4 is an interactive command's input and output. */
export function spawnKeeper({ folder, command, cwd, env, logBytes, interactive }: Launch): ChildProcess {
  const toolPath = `/usr/bin:/bin:${process.env.PATH ?? '/usr/local/bin'}`;
  return spawn(
    '/bin/sh',
    ['-c', SCRIPT, 'troupe-keeper', folder, String(logBytes), toolPath, interactive ? 'yes' : '', ...command],
    {
      cwd,
      env,
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'pipe', interactive ? 'pipe' : 'ignore'],
    },
  );
}

/** Starts a keeper as a child of this process. */
export async function startKeeper(launch: Launch): Promise<Keeper> {
  const child = spawnKeeper(launch);
  const { pid } = child;
  if (pid === undefined) throw (await once(child, 'error'))[0];
  child.unref();
  const line = child.stdio[3] as Duplex;
  const terminal = (child.stdio[4] as Duplex | null)?.on('error', () => {});
  const running = new Promise<void>((resolve) => {
    for (const event of ['data', 'close', 'error']) line.on(event, () => resolve());
  });
  let hangUp: NodeJS.Timeout | undefined;
  const ended = new Promise<boolean>((resolve) =>
    child.on('exit', () => {
      // If somebody killed the keeper alone, nothing of its group may run on unseen.
      signalGroup(pid, 'SIGKILL');
      clearTimeout(hangUp);
      line.destroy();
      resolve(true);
    }),
  );
  async function release(): Promise<void> {
    line.write('\n');
    await running;
    if (!line.destroyed) hangUp = setTimeout(() => line.destroy(), LINE_OPEN_MS);
  }
  return { pid, terminal, isOurChild: true, release, ended };
}
