import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { searchPath } from './rig-programs.ts';
import { sandboxed, whyNoSandbox } from './rig-sandbox.ts';
import { cleanUp } from './run-cleanup.ts';
import { type Outcome, readOutcomes } from './run-report.ts';

export interface FileOptions {
  match: string;
  timeoutSeconds: number;
  /** Shows the file's output as it comes, instead of keeping it. */
  live: boolean;
  interrupted: AbortSignal;
}

export interface FileResult {
  outcomes: Outcome[];
  output: string;
}

const noSandbox = whyNoSandbox();

function needsNetwork(file: string): boolean {
  return basename(dirname(resolve(file))) === 'online';
}

/** Runs one test file in a process and a folder of its own, and in a sandbox where one can be made. */
export async function runFile(file: string, options: FileOptions): Promise<FileResult> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'rig')));
  chmodSync(folder, 0o755);
  mkdirSync(join(folder, 't'));
  const outputFile = join(folder, 'output.log');
  const log = openSync(outputFile, 'a');

  const unconfined = needsNetwork(file) ? "an online file stays on the machine's network" : noSandbox;
  const node: [string, ...string[]] = [
    process.execPath,
    '--import',
    import.meta.resolve('tsx'),
    resolve(file),
  ];
  const [program, ...args] = unconfined ? node : sandboxed(node);
  const child = spawn(program, args, {
    detached: true,
    stdio: options.live ? ['ignore', 'inherit', 'inherit'] : ['ignore', log, log],
    env: {
      ...environment(folder),
      RIG_MATCH: options.match,
      RIG_NO_SANDBOX: unconfined,
      // Node reads these at every start, which can triple its length, and a sandbox reaches no host that needs them.
      NODE_EXTRA_CA_CERTS: unconfined && process.env.NODE_EXTRA_CA_CERTS,
    },
  });
  closeSync(log);

  let stopped: string | undefined;
  const stop = (reason: string): void => {
    stopped = reason;
    child.kill('SIGKILL');
  };
  const interrupt = (): void => stop('was interrupted');
  const timer = setTimeout(stop, options.timeoutSeconds * 1000, `ran for over ${options.timeoutSeconds} s`);
  options.interrupted.addEventListener('abort', interrupt);
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
    const outcomes = readOutcomes(folder);
    const reason = stopped ?? unreportedFault(outcomes, signal ?? code);
    if (reason) outcomes.push({ status: 'failed', suite: 'the file', test: 'as a whole', reason });
    return { outcomes, output: readFileSync(outputFile, 'utf8') };
  } finally {
    clearTimeout(timer);
    options.interrupted.removeEventListener('abort', interrupt);
    await cleanUp(folder, child.pid);
  }
}

function unreportedFault(outcomes: Outcome[], ending: string | number | null): string | undefined {
  if (outcomes.some(({ status }) => status === 'failed')) return undefined;
  if (ending !== 0) return `ended with ${ending}`;
  return outcomes.length === 0 ? 'ran no test' : undefined;
}

/** Every default that could lead to the user's own engine, cluster or agent leads into the folder instead. */
function environment(folder: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(DOCKER_|KUBERNETES_|TROUPE_STATE_DIR$|RIG_NAMESPACE$)/.test(name),
  );
  return {
    ...Object.fromEntries(inherited),
    PATH: searchPath,
    RIG_FOLDER: folder,
    TMPDIR: join(folder, 't'),
    // The runner does without tsx's cache, which would outlive it. A file's cache goes with its folder.
    TSX_DISABLE_CACHE: undefined,
    XDG_STATE_HOME: join(folder, 'state'),
    DOCKER_HOST: `unix://${join(folder, 'docker.sock')}`,
    DOCKER_CONFIG: join(folder, 'docker-client'),
    KUBECONFIG: join(folder, 'kubeconfig'),
  };
}
