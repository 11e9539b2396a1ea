import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import * as assert from 'uvu/assert';
import type { Runtime, RuntimeEvent } from '../../actors/ports/runtime.ts';
import { NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Labels, Workload, WorkloadSpec } from '../../machines/workloads/workload.ts';
import type { Context, Scope, Suite } from '../support/suite.ts';
import { until } from '../support/wait.ts';

/** What the contract runs, each under `sh -c`. A runtime that runs nothing acts these out. */
export const SCRIPTS = {
  idle: 'trap "exit 0" TERM; echo ready; sleep 600 & wait',
  stubborn: 'trap "" TERM; echo ready; sleep 600',
  fail: 'echo ran; exit 3',
  count: 'echo one; echo two; printf three',
  complain: 'echo trouble >&2',
  flood: 'head -c 100000 /dev/zero | tr "\\0" x; echo; echo next',
  /** Counts its runs in its volume, or on the host in its working folder. */
  note: 'cd "${DATA:-.}"; echo run >> runs; grep -c run runs',
  farewell: 'trap "echo bye; exit 0" TERM; echo ready; sleep 600 & wait',
};

export interface Subject {
  /** Gives a way to open the runtime again and again, as agents that follow one another would. */
  readonly setUp: (scope: Scope) => () => Runtime;
  /** Has `sh` and the usual tools. */
  readonly image: string;
}

export interface LiveSubject extends Subject {
  /** The words of a command that answers `GET /` on this port with this text, and other paths with 404. */
  readonly server: (port: number, text: string) => string[];
  /** The words of a command that prints the body at this URL. */
  readonly client: (url: string) => string[];
  /** A service goes on serving while no agent exposes it. */
  readonly lastingServices?: boolean;
}

/** One test's runtime, with labels and names of its own. Its workloads are removed when the test ends. */
export class Bench {
  readonly agent = `t${randomBytes(4).toString('hex')}`;
  readonly labels: Labels = { 'troupe.agent': this.agent };
  runtime: Runtime;
  readonly #open: () => Runtime;
  #image = '';
  #count = 0;

  private constructor(open: () => Runtime) {
    this.#open = open;
    this.runtime = open();
  }

  static async of(scope: Scope, { setUp, image }: Subject): Promise<Bench> {
    const bench = new Bench(setUp(scope));
    scope.defer(async () => {
      const runtime = await bench.reopen();
      try {
        await Promise.all((await runtime.list(bench.labels)).map(({ id }) => runtime.remove(id)));
        await runtime.tidy(bench.labels);
      } finally {
        await runtime.close();
      }
    });
    bench.#image = (await bench.runtime.ensureImage({ image, pull: 'ifAbsent' })).id;
    return bench;
  }

  async reopen(): Promise<Runtime> {
    await this.runtime.close();
    this.runtime = this.#open();
    return this.runtime;
  }

  /** A text is a shell script; a list is a command's words. */
  spec(command: string | string[], more: Partial<WorkloadSpec> = {}): WorkloadSpec {
    return {
      name: `${this.agent}-${++this.#count}`,
      image: this.#image,
      args: typeof command === 'string' ? ['sh', '-c', command] : command,
      env: {},
      ...more,
      labels: { ...this.labels, ...more.labels },
    };
  }

  async start(command: string | string[], more?: Partial<WorkloadSpec>): Promise<Workload> {
    const workload = await this.runtime.create(this.spec(command, more));
    await this.runtime.start(workload.id);
    return workload;
  }

  /** Starts a script, and waits for it to print `ready`. */
  async ready(script: string, more?: Partial<WorkloadSpec>): Promise<Workload> {
    const workload = await this.start(script, more);
    await until(async () => (await this.logs(workload.id)).includes('ready'), { what: 'it to be ready' });
    return workload;
  }

  /** Runs a command to its end, and gives what it printed. */
  async output(command: string | string[], more?: Partial<WorkloadSpec>): Promise<string[]> {
    const { id } = await this.start(command, more);
    await this.runtime.wait(id);
    return this.logs(id);
  }

  async logs(id: string, tail?: number): Promise<string[]> {
    const lines: string[] = [];
    for await (const line of this.runtime.logs(id, { tail })) lines.push(line);
    return lines;
  }

  async stateOf(id: string): Promise<string | undefined> {
    return (await this.runtime.inspect(id))?.state;
  }

  /** Gives the growing list of events, once the watch is connected. */
  async watch(labels = this.labels): Promise<RuntimeEvent[]> {
    const events: RuntimeEvent[] = [];
    this.runtime.watch(labels, (event) => events.push(event));
    await until(() => events.some(({ type }) => type === 'connected'), { what: 'the watch to connect' });
    return events;
  }
}

export async function rejection(
  promise: Promise<unknown>,
  kind: new (message: string) => Error,
  words = /./,
): Promise<Error> {
  const error = await promise.then(
    (value) => new Error(`it resolved with ${JSON.stringify(value)}`),
    (reason: Error) => reason,
  );
  assert.ok(error instanceof kind, `expected ${kind.name}, got ${error.name}: ${error.message}`);
  assert.match(error.message, words, `"${error.message}" should match ${words}`);
  return error;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export function hintsAbout(events: RuntimeEvent[], id: string): RuntimeEvent[] {
  return events.filter((event) => event.type === 'changed' && event.id === id);
}

/** Declares tests that are each given a bench. */
export function onBench(test: Suite, subject: Subject) {
  return (name: string, body: (bench: Bench, context: Context) => Promise<void>): void =>
    test(name, async (context) => body(await Bench.of(context, subject), context));
}

/** What every `Runtime` promises, a fake one included. */
export function runtimeContract(test: Suite, subject: Subject): void {
  const promise = onBench(test, subject);

  promise("an application's unnamed volumes stay until they are removed", async (bench) => {
    const { runtime } = bench;
    const owner = { ...bench.labels, 'troupe.application': 'db' };
    const more = {
      labels: { ...owner, 'troupe.container': 'main' },
      ...(runtime.isolated && {
        env: { DATA: '/data' },
        mounts: [{ type: 'volume', target: '/data', readOnly: false } as const],
      }),
    };
    async function note(): Promise<string[]> {
      const { id } = await bench.start(SCRIPTS.note, more);
      await runtime.wait(id);
      const lines = await bench.logs(id);
      await runtime.list(owner);
      await runtime.remove(id);
      await runtime.tidy(owner);
      return lines;
    }
    assert.is(await runtime.hasVolumes?.(owner), false);
    assert.equal([await note(), await note()], [['1'], ['2']]);
    await runtime.removeVolumes?.({ ...owner, 'troupe.application': 'other' });
    assert.is(await runtime.hasVolumes?.(owner), true);
    await runtime.removeVolumes?.(owner);
    assert.is(await runtime.hasVolumes?.(owner), false);
    assert.equal(await note(), ['1']);
    await runtime.removeVolumes?.(owner);
  });

  promise('a workload is created, runs, and ends with its exit code and times', async (bench) => {
    const { runtime } = bench;
    const spec = bench.spec(SCRIPTS.fail, { labels: { 'troupe.version': 'v1' } });
    const { id, name, labels, state } = await runtime.create(spec);
    assert.equal([name, labels, state], [spec.name, spec.labels, 'created']);
    assert.equal(await bench.logs(id), []);

    const ending = runtime.wait(id);
    await runtime.start(id);
    const ended = await ending;
    assert.equal([ended?.state, ended?.exitCode, ended?.outOfMemory], ['exited', 3, false]);
    for (const time of [ended?.startedAt, ended?.finishedAt])
      assert.is(new Date(time ?? '').toISOString(), time);
    assert.equal(await runtime.inspect(name), ended);
    assert.equal(
      (await runtime.list(labels)).map((each) => [each.id, each.name, each.exitCode]),
      [[id, name, 3]],
    );
  });

  promise("an image's id finds that image without a pull", async ({ runtime }) => {
    const image = await runtime.ensureImage({ image: subject.image, pull: 'ifAbsent' });
    const found = await runtime.ensureImage({ image: image.id, pull: 'never' });
    // An id names no registry.
    assert.equal({ ...found, digest: undefined }, { ...image, digest: undefined, pulled: false });
  });

  promise('creating again, even at the same moment, gives the same workload', async (bench) => {
    const spec = bench.spec(SCRIPTS.idle);
    const [first, second] = await Promise.all([bench.runtime.create(spec), bench.runtime.create(spec)]);
    await bench.runtime.start(first.id);
    const third = await bench.runtime.create(spec);
    assert.equal([second.id, third.id, third.state], [first.id, first.id, 'running']);
  });

  promise(
    'a name that is taken under other labels is refused, and its holder is untouched',
    async (bench) => {
      const { id, name } = await bench.start(SCRIPTS.idle, { labels: { 'troupe.version': 'v1' } });
      const rival = bench.spec(SCRIPTS.idle, { name, labels: { 'troupe.version': 'v2' } });
      await rejection(bench.runtime.create(rival), Refused, /name is taken/);
      assert.is(await bench.stateOf(id), 'running');
    },
  );

  promise('a bad name or variable is refused without quoting a value', async (bench) => {
    for (const name of ['', '../up', 'Upper', 'a'.repeat(64)]) {
      await rejection(bench.runtime.create(bench.spec(SCRIPTS.idle, { name })), Refused, /the name/);
    }
    for (const env of [{ KEY: 'hunter2\0' }, { 'KEY=hunter2': '' }, { '': 'hunter2' }] as Labels[]) {
      const error = await rejection(bench.runtime.create(bench.spec(SCRIPTS.idle, { env })), Refused, /env/);
      assert.not.match(error.message, 'hunter2');
    }
    assert.equal(await bench.runtime.list(bench.labels), []);
  });

  promise('a workload runs once, however often it is started', async (bench) => {
    const { id, name } = await bench.runtime.create(bench.spec(SCRIPTS.fail));
    await Promise.all([id, name, id].map((each) => bench.runtime.start(each)));
    const ended = await bench.runtime.wait(id);
    await (await bench.reopen()).start(id);
    assert.equal(await bench.runtime.wait(id), ended);
    assert.equal(await bench.logs(id), ['ran']);
  });

  promise('a stop lets the workload end by itself, and may be repeated', async (bench) => {
    const { id } = await bench.ready(SCRIPTS.idle);
    await bench.runtime.stop(id, 600_000);
    const stopped = await bench.runtime.inspect(id);
    assert.equal([stopped?.state, stopped?.exitCode], ['exited', 0]);
    await bench.runtime.stop(id, 600_000);
  });

  promise('a workload that ignores a stop is killed when its grace is over', async (bench) => {
    const { id } = await bench.ready(SCRIPTS.stubborn);
    await bench.runtime.stop(id, 100);
    const stopped = await bench.runtime.inspect(id);
    assert.equal([stopped?.state, stopped?.exitCode, stopped?.reason], ['exited', 137, undefined]);
  });

  promise('a removal kills, frees the name, and leaves the old id meaning nothing', async (bench) => {
    const { runtime } = bench;
    const { id, name } = await bench.ready(SCRIPTS.stubborn);
    const waiting = runtime.wait(id);
    await Promise.all([runtime.remove(id), runtime.remove(name)]);
    assert.is(await runtime.inspect(name), undefined);
    assert.is.not((await waiting)?.state, 'running');

    const successor = await bench.start(SCRIPTS.idle, { name });
    await runtime.stop(id, 0);
    await runtime.remove(id);
    assert.equal([await bench.stateOf(id), await bench.stateOf(successor.id)], [undefined, 'running']);
  });

  promise('a workload that does not exist is gone to every call but start', async (bench) => {
    const { runtime } = bench;
    for (const id of ['absent', '', '../json']) {
      assert.equal(
        [await runtime.inspect(id), await runtime.wait(id), await bench.logs(id)],
        [undefined, undefined, []],
      );
      await runtime.stop(id, 0);
      await runtime.remove(id);
      assert.type(await runtime.probe(id, { kind: 'command', command: ['true'] }, 1000), 'string');
      await rejection(runtime.start(id), NotFound);
    }
  });

  promise('a listing has workloads in every state that carry all the labels', async (bench) => {
    const labels = { ...bench.labels, 'troupe.application': 'a' };
    await bench.runtime.create(bench.spec(SCRIPTS.idle, { labels }));
    await bench.start(SCRIPTS.idle, { labels });
    await bench.output(SCRIPTS.fail, { labels });
    await bench.runtime.create(bench.spec(SCRIPTS.idle, { labels: { 'troupe.application': 'ab' } }));
    const states = (await bench.runtime.list(labels)).map(({ state }) => state);
    assert.equal(states.sort(), ['created', 'exited', 'running']);
    assert.equal(await bench.runtime.list({ ...labels, 'troupe.agent': 'another' }), []);
  });

  promise(
    'the next agent adopts a workload: it sees it, hears of its end and reads its logs',
    async (bench) => {
      const { id } = await bench.ready(SCRIPTS.farewell);
      const runtime = await bench.reopen();
      const events = await bench.watch();
      assert.equal(
        (await runtime.list(bench.labels)).map((each) => [each.id, each.state]),
        [[id, 'running']],
      );
      await runtime.stop(id, 600_000);
      await until(() => hintsAbout(events, id).length > 0);
      assert.is((await runtime.wait(id))?.exitCode, 0);
      assert.equal(await bench.logs(id), ['ready', 'bye']);
    },
  );

  promise(
    'a watch hints at the start, end and removal of matching workloads, until it is ended',
    async (bench) => {
      const labels = { ...bench.labels, 'troupe.application': 'watched' };
      const ended: RuntimeEvent[] = [];
      bench.runtime.watch(labels, (event) => ended.push(event))();
      const events = await bench.watch(labels);
      const other = await bench.start(SCRIPTS.fail);
      const { id } = await bench.ready(SCRIPTS.idle, { labels });
      await until(() => hintsAbout(events, id).length > 0);
      for (const step of [() => bench.runtime.stop(id, 600_000), () => bench.runtime.remove(id)]) {
        const before = hintsAbout(events, id).length;
        await step();
        await until(() => hintsAbout(events, id).length > before);
      }
      for (const hint of hintsAbout(events, id)) assert.equal(hint, { type: 'changed', id, labels });
      assert.equal([hintsAbout(events, other.id), ended], [[], []]);
    },
  );

  promise('logs have both streams, an unfinished last line, a tail and bounded lines', async (bench) => {
    assert.equal(await bench.output(SCRIPTS.complain), ['trouble']);
    const { id } = await bench.start(SCRIPTS.count);
    await bench.runtime.wait(id);
    assert.equal(await bench.logs(id), ['one', 'two', 'three']);
    assert.equal([await bench.logs(id, 2), await bench.logs(id, 0)], [['two', 'three'], []]);
    assert.equal(
      (await bench.output(SCRIPTS.flood)).map(({ length }) => length),
      [16_384, 4],
    );
  });

  promise('followed logs end with the workload, or with their signal', async (bench) => {
    const { id } = await bench.ready(SCRIPTS.farewell);
    const following = new AbortController();
    const lines: string[] = [];
    for await (const line of bench.runtime.logs(id, { follow: true }, following.signal)) {
      lines.push(line);
      following.abort();
    }
    for await (const line of bench.runtime.logs(id, { follow: true, tail: 1 })) {
      lines.push(line);
      await bench.runtime.stop(id, 600_000);
    }
    assert.equal(lines, ['ready', 'ready', 'bye']);
  });

  promise('a cancelled call is Unavailable, and closing ends a wait but no workload', async (bench) => {
    const { id } = await bench.start(SCRIPTS.idle);
    await rejection(bench.runtime.remove(id, AbortSignal.abort()), Unavailable);
    const waiting = new AbortController();
    const waits = [bench.runtime.wait(id, waiting.signal), bench.runtime.wait(id)];
    const [aborted, closed] = waits.map((wait) => rejection(wait, Unavailable));
    await bench.stateOf(id);
    waiting.abort();
    await aborted;
    await bench.reopen();
    await closed;
    assert.is(await bench.stateOf(id), 'running');
  });
}

/** What a runtime that really runs commands promises as well. */
export function liveRuntimeContract(test: Suite, subject: LiveSubject): void {
  const promise = onBench(test, subject);

  promise('words and variables arrive as they were written', async (bench) => {
    const words = ['two words', '$HOME', '$(echo no)', '"; echo no; "', '*', '', '-n', 'é→'];
    const entrypoint = ['sh', '-c', 'printf "[%s]\\n" "$@" "$VALUE" "$constructor" "$(pwd)"', 'sh'];
    const env = { VALUE: "a=b 'c' `d`", constructor: 'plain' };
    assert.equal(
      await bench
        .output(words, { entrypoint, env, workDir: '/etc' })
        .then((lines) => lines.map((line) => line.replace('/private', ''))),
      [...words, env.VALUE, 'plain', '/etc'].map((word) => `[${word}]`),
    );
  });

  promise('a command that does not exist is refused by name', async (bench) => {
    const { id } = await bench.runtime.create(bench.spec(['no-such-program']));
    await rejection(bench.runtime.start(id), Refused, /the command no-such-program was not found/);
    assert.is.not(await bench.stateOf(id), 'running');
  });

  promise('a command probe runs beside the workload, and says what is wrong', async (bench) => {
    const { id } = await bench.start(SCRIPTS.idle, { env: { MOOD: 'fine' } });
    const probe = (command: string[], timeoutMs = 30_000) =>
      bench.runtime.probe(id, { kind: 'command', command }, timeoutMs);
    assert.is(await probe(['sh', '-c', 'test "$MOOD" = fine']), undefined);
    assert.is(await probe(['sh', '-c', 'echo sick >&2; exit 4']), 'the command exited with code 4: sick');
    assert.is(await probe(['sleep', '600'], 200), 'no answer within 200 ms');
    assert.match((await probe(['no-such-program'])) ?? '', 'no-such-program');
  });

  promise('the agent dials and probes the ports of a workload', async (bench) => {
    const { runtime } = bench;
    const port = await freePort();
    const { id } = await bench.start(subject.server(port, 'hello'));
    await until(async () => !(await runtime.probe(id, { kind: 'tcp', port }, 30_000)));
    const address = await runtime.addressOf(id, port);
    assert.is((await (await fetch(`http://${address.host}:${address.port}/`)).text()).trim(), 'hello');
    assert.is(await runtime.probe(id, { kind: 'http', port, path: '/' }, 30_000), undefined);
    assert.is(await runtime.probe(id, { kind: 'http', port, path: '/n o' }, 30_000), 'GET /n o answered 404');
    assert.match(
      (await runtime.probe(id, { kind: 'tcp', port: await freePort() }, 30_000)) ?? '',
      'ECONNREFUSED',
    );
  });

  promise('a workload reaches a listener on agentHost', async (bench, context) => {
    const host = await bench.runtime.agentHost();
    const server = createServer((socket) => {
      socket.on('error', () => {}).once('data', () => socket.end('HTTP/1.0 200 OK\r\n\r\nthe agent\n'));
    }).listen(0, host);
    context.defer(() => server.close());
    await once(server, 'listening');
    const url = `http://${host}:${(server.address() as AddressInfo).port}/`;
    assert.equal(await bench.output(subject.client(url)), ['the agent']);
  });

  promise('a service keeps its name and port while its server and the agent are replaced', async (bench) => {
    const [port, targetPort] = [await freePort(), await freePort()];
    const selector = { ...bench.labels, 'troupe.task': 'server' };
    const name = `${bench.agent}-web`;
    const service = {
      name,
      hostname: `${name}.default.svc`,
      labels: bench.labels,
      selector,
      ports: [{ port, targetPort }],
    };
    const exposing = new AbortController();
    const host = await bench.runtime.expose(service, exposing.signal);
    const client = await bench.start(SCRIPTS.idle, { reaches: [name] });
    const command = ['sh', '-c', '"$@"; exit 1', 'sh', ...subject.client(`http://${host}:${port}/`)];
    const hears = async (text: string) =>
      (await bench.runtime.probe(client.id, { kind: 'command', command }, 30_000))?.endsWith(`: ${text}`);

    const first = await bench.start(subject.server(targetPort, 'first'), { labels: selector });
    await until(() => hears('first'));
    await bench.runtime.remove(first.id);
    await bench.start(subject.server(targetPort, 'second'), { labels: selector });
    await until(() => hears('second'));

    exposing.abort();
    assert.is(await hears('second'), subject.lastingServices ?? false);
    await (await bench.reopen()).tidy(bench.labels);
    for (const _ of [1, 2])
      assert.is(await bench.runtime.expose(service, new AbortController().signal), host);
    await until(() => hears('second'));
  });
}
