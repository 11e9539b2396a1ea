import { createHash } from 'node:crypto';
import * as assert from 'uvu/assert';
import { type AnyActorRef, createActor } from 'xstate';
import type { LogRecord } from '../../../actors/applications/deps.ts';
import { createApplications, defaultApplicationSettings } from '../../../actors/applications/index.ts';
import { fakeRecords } from '../../../adapters/memory/records.ts';
import { fakeRuntime } from '../../../adapters/memory/runtime.ts';
import { ticker } from '../../../adapters/shared/cron.ts';
import type { ApplicationSettings } from '../../../machines/applications/settings.ts';
import type { ApplicationSpec, ContainerSpec, ExecSpec } from '../../../machines/applications/spec.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';

export function exec(name: string, fields: Partial<ExecSpec> = {}): ExecSpec {
  return { name, args: ['serve'], env: [], restartPolicy: { name: 'always' }, stopGraceMs: 1000, ...fields };
}

export function container(name: string, fields: Partial<ContainerSpec> = {}): ContainerSpec {
  const plain = { image: 'app:1', secrets: [], files: [], forcePull: false, options: {} };
  return { ...exec(name), ...plain, networkMode: 'bridge', ...fields };
}

export function application(fields: Partial<ApplicationSpec> = {}): ApplicationSpec {
  const plain = { name: 'web', description: '', execs: [], rollback: false };
  return { kind: 'Application', ...plain, containers: [container('main')], ...fields };
}

/** An application of one container. */
export function web(
  fields: Partial<ContainerSpec> = {},
  rest: Partial<ApplicationSpec> = {},
): ApplicationSpec {
  return application({ containers: [container('main', fields)], ...rest });
}

/** A database, a migration that needs it, and a web service that needs both. Only the last changes with `stage`. */
export function stack(stage = 1, { db = {}, migrate = {}, main = {}, ...rest }: any = {}): ApplicationSpec {
  const onDb = { name: 'db', condition: db.healthCheck ? 'healthy' : 'started' } as const;
  const containers = [
    container('main', {
      args: [`stage ${stage}`],
      dependsOn: [onDb, { name: 'migrate', condition: 'completed' }],
      ...main,
    }),
    container('migrate', { job: true, restartPolicy: { name: 'no' }, dependsOn: [onDb], ...migrate }),
    container('db', { image: 'db:1', ...db }),
  ];
  return application({ containers, ...rest });
}

export function check(fields = {}) {
  return {
    probe: { kind: 'tcp', port: 80 } as const,
    intervalMs: 1000,
    retries: 2,
    startPeriodMs: 0,
    ...fields,
  };
}

/** The applications branch on fake runtimes and a simulated clock. No two versions of one container may ever be alive in it. */
export function world(context, settings: Partial<ApplicationSettings> = {}) {
  let time = 0;
  let timerIds = 0;
  const timers = new Map<number, { at: number; fire: () => void }>();
  const clock = {
    setTimeout(fire: () => void, ms: number) {
      timers.set(++timerIds, { at: time + ms, fire });
      return timerIds;
    },
    clearTimeout: (id: number) => void timers.delete(id),
  };
  const now = () => time;
  const engine = fakeRuntime({ now });
  const host = fakeRuntime({ now, isolated: false });
  const stored = new Map<string, string>();
  const secrets = new Map<string, string>();
  const notices: Notice[] = [];
  const faults: unknown[] = [];
  const switches = { diskFull: false, inspect: (_event) => {} };

  for (const runtime of [engine, host]) {
    runtime.observe(({ workload }) => {
      const labels = {
        'troupe.agent': 'edge',
        'troupe.application': workload.labels['troupe.application'] ?? '',
      };
      const alive = [...engine.workloads(labels), ...host.workloads(labels)].filter((each) => each.alive);
      const members = alive.map((each) => each.labels['troupe.container'] ?? each.labels['troupe.exec']);
      if (new Set(members).size < members.length)
        faults.push(`two versions at once: ${alive.map(({ name }) => name).join(', ')}`);
    });
  }

  const deps = {
    containers: engine,
    host,
    labels: { site: 'farm' },
    versionKey: 'key',
    nextTick: async (schedule, after) => ticker(schedule)(after),
    environment: {
      agentName: 'edge',
      now,
      random: () => 0,
      bootId: 'first',
      sha256: (text: string) => createHash('sha256').update(text).digest('hex'),
      report: (notice: Notice) => void notices.push(notice),
    },
    secrets: {
      get: async (name: string) =>
        secrets.has(name) ? { value: Buffer.from(secrets.get(name) ?? '') } : undefined,
    },
    logs: fakeRecords<LogRecord>(),
    records: {
      all: async () => new Map([...stored].map(([key, text]) => [key, JSON.parse(text)])),
      get: async (key: string) => (stored.has(key) ? JSON.parse(stored.get(key) ?? '') : undefined),
      async put(key: string, record: unknown) {
        if (switches.diskFull) throw new Unavailable('no space left on device');
        stored.set(key, JSON.stringify(record));
      },
      delete: async (key: string) => void stored.delete(key),
    },
  };

  let actor: AnyActorRef;
  const drain = () => new Promise(setImmediate);

  const self = {
    engine,
    host,
    deps,
    stored,
    secrets,
    notices,
    faults,
    switches,
    timers,
    control: createApplications(deps).control(() => undefined),
    actor: () => actor,
    /** A wait in the world outside, which outlasts an agent. */
    sleep: (ms: number) => new Promise<void>((fire) => timers.set(-++timerIds, { at: time + ms, fire })),

    /** Starts an agent, in place of any earlier one. */
    async boot(specs: ApplicationSpec[] = [], complete = true) {
      self.kill();
      const branch = createApplications(deps, { ...defaultApplicationSettings, ...settings });
      actor = createActor(branch.logic, { clock, inspect: (event) => switches.inspect(event) });
      actor.subscribe({ error: (error) => faults.push(error) });
      self.control = branch.control(() => actor);
      actor.start();
      for (const spec of specs) actor.send({ type: 'application.declared', spec });
      await self.send({ type: 'desired.loaded', complete });
    },
    kill() {
      actor?.stop();
      for (const id of timers.keys()) if (id > 0) timers.delete(id);
    },
    async send(event) {
      actor.send(event);
      await drain();
    },
    declare: (spec: ApplicationSpec) => self.send({ type: 'application.declared', spec }),
    withdraw: (name = 'web') => self.send({ type: 'application.withdrawn', name }),
    setSecret(name: string, value: string) {
      secrets.set(name, value);
      return self.send({ type: 'secret.changed', name });
    },

    /** Lets this much time pass, timer by timer. */
    async pass(ms = 0) {
      const end = time + ms;
      for (;;) {
        await drain();
        const [id, next] = [...timers].sort(([, a], [, b]) => a.at - b.at)[0] ?? [];
        if (id === undefined || !next || next.at > end) break;
        timers.delete(id);
        time = next.at;
        next.fire();
      }
      time = end;
    },

    status: (name = 'web') => self.control.status().find((status) => status.name === name),
    state: (name = 'web') => self.status(name)?.state,
    why: async (name = 'web') => JSON.stringify(await self.control.why(name)),
    told: (type: string) => notices.filter((notice) => notice.type.endsWith(`.${type}`)),
    starts: () => [...engine.history, ...host.history].filter(({ type }) => type === 'started').length,
    /** The one running container of this name. */
    live(name = 'main') {
      const [only, ...others] = engine.running({ 'troupe.container': name });
      assert.ok(
        only && others.length === 0,
        `exactly one ${name} runs: ${JSON.stringify(self.control.status())}`,
      );
      return only;
    },
    async crash(name = 'main', exitCode = 1) {
      self.live(name).exit(exitCode);
      await self.pass();
    },
  };

  context.defer(() => {
    self.kill();
    assert.equal(faults, []);
    assert.equal(
      self.told('crashed').filter(({ type }) => type === 'actor.crashed'),
      [],
    );
  });
  return self;
}

export const never = new AbortController().signal;

export async function rejection(promise: Promise<unknown>): Promise<string> {
  return promise.then(
    () => assert.unreachable('it should have been rejected') as never,
    (error: Error) => error.message,
  );
}
