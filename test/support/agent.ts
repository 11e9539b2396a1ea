import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { controlClient } from '../../adapters/http/index.ts';
import { dialControlSocket } from '../../adapters/storage/state/index.ts';
import type { AssemblyOptions } from '../../assembly/settings.ts';
import type { AgentStatus } from '../../index.ts';
import type { Scope } from './suite.ts';
import { tempDir } from './temp.ts';
import { type UntilOptions, until, within } from './wait.ts';

const MAIN = fileURLToPath(new URL('../../dist/main.js', import.meta.url));

export interface CommandOptions {
  /** `null` leaves stdin open. */
  input?: string | Uint8Array | null;
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** The `main.js` of another build, such as an earlier release. */
  main?: string;
}

export interface Outcome {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  bytes: Buffer;
  stderr: string;
}

/** A command that is under way. */
export interface Running {
  child: ChildProcess;
  stdout: () => string;
  stderr: () => string;
  ended: Promise<Outcome>;
}

/** Starts the built command. The test runner points every default socket and folder at one of the test's own. */
export function spawnTroupe(
  args: readonly string[],
  { input, env, cwd, main = MAIN }: CommandOptions = {},
): Running {
  if (!existsSync(MAIN)) throw new Error('There is no dist/main.js: add --build');
  if (!process.env.RIG_FOLDER) throw new Error('Run this through "npm run test:only", which isolates it');
  const child = spawn(process.execPath, [main, ...args], { cwd, env: { ...process.env, ...env } });
  const [out, err]: [Buffer[], Buffer[]] = [[], []];
  child.stdout.on('data', (chunk: Buffer) => out.push(chunk));
  child.stderr.on('data', (chunk: Buffer) => err.push(chunk));
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  const stdout = () => Buffer.concat(out).toString();
  const stderr = () => Buffer.concat(err).toString();
  const ended = once(child, 'close').then(([code]) => ({
    code,
    stdout: stdout(),
    bytes: Buffer.concat(out),
    stderr: stderr(),
  }));
  return { child, stdout, stderr, ended };
}

/** Runs the built command to its end, whatever its exit code. */
export function troupe(args: readonly string[], options?: CommandOptions): Promise<Outcome> {
  return spawnTroupe(args, options).ended;
}

export function jsonLines<T = any>(text: string): T[] {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

export interface TestAgentOptions {
  /** Default: `run`. */
  command?: 'run' | 'task' | 'fleet serve';
  /** Its paths and flags. */
  args?: readonly string[];
  settings?: AssemblyOptions['settings'];
  env?: CommandOptions['env'];
  main?: CommandOptions['main'];
  cwd?: string;
  stateDir?: string;
}

/** The built `troupe run` as a child, with a state folder and a port of its own. */
export class TestAgent {
  readonly stateDir: string;
  /** Of its HTTP listener. Each start picks a new port. */
  url = '';
  readonly #scope: Scope;
  readonly #manifests: string;
  readonly #runs: Running[] = [];
  #options: TestAgentOptions;
  #applied = 0;

  constructor(scope: Scope, options: TestAgentOptions = {}) {
    this.#scope = scope;
    this.#options = options;
    this.#manifests = tempDir(scope);
    this.stateDir = options.stateDir ?? join(tempDir(scope), 'state');
    scope.defer(() => this.#cleanUp());
    scope.onFailure?.(() =>
      console.error(`\nThe agent's log ends:\n${this.log().split('\n').slice(-60).join('\n')}`),
    );
  }

  get pid(): number | undefined {
    return this.#runs.at(-1)?.child.pid;
  }

  get running(): boolean {
    const child = this.#runs.at(-1)?.child;
    return child?.exitCode === null && child.signalCode === null;
  }

  /** Its `troupe.agent` label. */
  get name(): string {
    return JSON.parse(readFileSync(join(this.stateDir, 'troupe.json'), 'utf8')).agentName;
  }

  get token(): string {
    return readFileSync(join(this.stateDir, 'token'), 'utf8').trim();
  }

  /** What all its runs have logged. */
  log(): string {
    return this.#runs.map((run) => run.stderr()).join('');
  }

  /** Resolves once it answers. `changes` hold for later starts too. */
  async start(changes: Omit<TestAgentOptions, 'stateDir'> = {}): Promise<void> {
    if (this.running) throw new Error('The agent is already running');
    const {
      command = 'run',
      args = [],
      settings = {},
      env,
      main,
      cwd,
    } = (this.#options = { ...this.#options, ...changes });
    const run = spawnTroupe(
      [...command.split(' '), '--state-dir', this.stateDir, '--listen', '127.0.0.1:0', ...args],
      {
        env: { TROUPE_SETTINGS: JSON.stringify(settings), ...env },
        main,
        cwd,
      },
    );
    this.#runs.push(run);
    const address = () => /listening on (http:[^"\s]+)"/.exec(run.stderr())?.[1];
    await until(() => address() ?? !this.running, { what: 'the agent to listen', timeoutMs: 50_000 });
    const url = address();
    if (!url) throw new Error(`The agent did not start:\n${(await run.ended).stderr}`);
    this.url = url;
  }

  /** Signals it, and gives its exit code. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    const child = this.#runs.at(-1)?.child;
    if (child && this.running) {
      child.kill(signal);
      await within(50_000, 'The agent', () => once(child, 'exit'));
    }
    return child?.exitCode ?? null;
  }

  /** `kill -9`. */
  async kill(): Promise<void> {
    await this.stop('SIGKILL');
  }

  /** `kill -9`, and a new start in the same folder. */
  async restart(changes?: Omit<TestAgentOptions, 'stateDir'>): Promise<void> {
    await this.kill();
    await this.start(changes);
  }

  /** Starts a client command, such as one that follows. It is ended with the test. */
  spawn(args: readonly string[], options: CommandOptions = {}): Running {
    const end = args.includes('--') ? args.indexOf('--') : args.length;
    const command = spawnTroupe(args.toSpliced(end, 0, '--state-dir', this.stateDir), {
      main: this.#options.main,
      ...options,
      env: { ...this.#options.env, ...options.env },
    });
    this.#scope.defer(() => command.child.kill('SIGKILL'));
    return command;
  }

  /** Runs a client command, whatever its exit code. */
  attempt(args: readonly string[], options?: CommandOptions): Promise<Outcome> {
    return this.spawn(args, options).ended;
  }

  /** Runs a client command that must succeed, and gives its output. */
  async run(args: readonly string[], options?: CommandOptions): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(args, options);
    if (code !== 0) throw new Error(`"troupe ${args.join(' ')}" exited with ${code}: ${stderr}`);
    return stdout;
  }

  /** Runs a client command with `--json`, and parses its lines. */
  async json<T = any>(...args: string[]): Promise<T[]> {
    return jsonLines(await this.run([...args, '--json']));
  }

  /** `troupe apply` of YAML text, or of an object as JSON. */
  apply(manifest: string | object, ...flags: string[]): Promise<string> {
    const path = join(this.#manifests, `${++this.#applied}.yaml`);
    writeFileSync(path, typeof manifest === 'string' ? manifest : JSON.stringify(manifest));
    return this.run(['apply', ...flags, path]);
  }

  /** The same calls as the commands make, without the cost of a process each: use it to poll, or in bulk. */
  readonly control = controlClient(() => dialControlSocket(this.stateDir));

  status(): Promise<AgentStatus> {
    return this.control.status({});
  }

  /** Polls the status until `condition` gives something truthy. The error shows the last status. */
  async untilStatus<T>(condition: (status: AgentStatus) => T, options?: UntilOptions) {
    let last: AgentStatus | undefined;
    try {
      return await until(async () => condition((last = await this.status())), {
        what: condition.toString(),
        intervalMs: 50,
        ...options,
      });
    } catch (error) {
      throw new Error(`${(error as Error).message}\nThe last status: ${JSON.stringify(last)}`);
    }
  }

  /** Uploads to a FileDrop, given as `PIPELINE/TASK`, and gives the value's id. */
  async drop(task: string, body: string | Uint8Array, headers: Record<string, string> = {}): Promise<string> {
    const response = await fetch(`${this.url}/drop/${task}`, { method: 'POST', body, headers });
    const answer = await response.text();
    if (!response.ok) throw new Error(`The upload to ${task} got ${response.status}: ${answer}`);
    return JSON.parse(answer)['annotatedvalue-id'];
  }

  /** The payloads of `PIPELINE/TASK/OUTPUT` as text, oldest first. */
  async results(address: string): Promise<string[]> {
    const [pipeline = '', task = '', output = ''] = address.split('/');
    const payloads: string[] = [];
    for await (const { id } of this.control.values({ of: { pipeline, task, output } }))
      payloads.push((await buffer(this.control.read({ id }))).toString());
    return payloads;
  }

  /** Only an agent can remove its workloads and its private NATS, so one that is down is started again. */
  async #cleanUp(): Promise<void> {
    if (!this.url) return this.kill();
    try {
      if (!this.running) await this.start();
      await this.control.down({}, AbortSignal.timeout(20_000));
    } catch (error) {
      console.error(`The agent's workloads are left to the runner's clean-up: ${String(error)}`);
    }
    await this.stop().finally(() => this.kill());
  }
}

/** Starts an agent that is removed, with its workloads, at the end of the test or suite. */
export async function startTestAgent(scope: Scope, options?: TestAgentOptions): Promise<TestAgent> {
  const agent = new TestAgent(scope, options);
  await agent.start();
  return agent;
}
