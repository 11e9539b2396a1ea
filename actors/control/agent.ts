import { toBase64 } from '../../machines/kit/base64.ts';
import { messageOf, NotFound, Refused } from '../../machines/kit/errors.ts';
import { either } from '../../machines/kit/waiting.ts';
import { own } from '../../machines/kit/own.ts';
import type { AgentControl, AgentStatus, NatsAccess, RemoteControl } from '../ports/agent.ts';
import type { ApplicationControl, ApplicationStatus, PipelineControl } from '../ports/control.ts';
import type { Applied, Declared, DesiredControl } from '../ports/desired.ts';
import type { EventLog } from '../ports/state.ts';
import type { ExecSession } from '../ports/runtime.ts';
import type { FleetControl, HubControl, RemoteTarget } from '../ports/fleet-control.ts';
import { withRemotes } from './fleet/remotes.ts';
import { shownSetAside, shownValue } from './pipelines/showing.ts';

export interface Controls {
  readonly desired: DesiredControl;
  readonly applications: ApplicationControl;
  readonly pipelines: PipelineControl;
  readonly fleet: FleetControl & HubControl;
  readonly objectionToPurging?: ((pipeline: string) => string) | undefined;
  readonly hubOf?: string | undefined;
  /** The devices of the fleet that this agent operates. */
  readonly remotes?: ((target: RemoteTarget) => RemoteControl) | undefined;
  readonly events: EventLog;
  readonly natsAccess: (signal: AbortSignal) => Promise<NatsAccess>;
  readonly inspectorUrl?: () => string | undefined;
  readonly bundle?: (signal: AbortSignal) => AsyncIterable<Uint8Array>;
  readonly nameMatcher: (glob: string) => Promise<(name: string) => boolean>;
  /** What is wrong with the agent itself. */
  readonly faults: () => string[];
  /** Resolves when the start is over, even if the sources could not load. */
  readonly started: Promise<void>;
  /** Aborts when the agent has stopped. */
  readonly stopped: AbortSignal;
}

/** A part that cannot be read becomes an error, and the rest is still given. */
export async function statusOf<Pipeline>(
  { desired, applications, faults, started, hubOf }: Controls,
  readPipelines: () => Promise<Pipeline[]>,
): Promise<Omit<AgentStatus, 'pipelines'> & { readonly pipelines: Pipeline[] }> {
  await started;
  const errors = faults().map((message) => ({ file: 'agent', message }));
  const attempt = async <T>(read: () => T[] | Promise<T[]>): Promise<T[]> => {
    try {
      return await read();
    } catch (error) {
      errors.push({ file: 'agent', message: messageOf(error) });
      return [];
    }
  };
  const withSharing = (): ApplicationStatus[] => {
    const shared = desired.sharedVolumes();
    return applications.status().map((each) => ({
      ...each,
      reason: [each.reason, ...(shared.get(each.name) ?? [])].filter(Boolean).join('; '),
    }));
  };
  return {
    applications: await attempt(withSharing),
    pipelines: await attempt(readPipelines),
    errors: [...(await attempt(() => desired.errors())), ...errors],
    ...(hubOf !== undefined && { hubOf }),
  };
}

/** Joins the branches' controls into one. Nothing is answered before the desired state is loaded. */
export function agentControl(controls: Controls): AgentControl {
  const { desired, applications, pipelines, events, started, stopped } = controls;

  function call<Request, Result>(answer: (request: Request, signal: AbortSignal) => Promise<Result>) {
    return async (request: Request, given?: AbortSignal): Promise<Result> => {
      const { signal, release } = either(stopped, given);
      try {
        await started;
        await desired.loaded(signal);
        return await answer(request, signal);
      } finally {
        release();
      }
    };
  }

  function stream<Request, Item>(answer: (request: Request, signal: AbortSignal) => AsyncIterable<Item>) {
    return async function* (request: Request, given?: AbortSignal): AsyncIterable<Item> {
      const { signal, release } = either(stopped, given);
      try {
        await started;
        await desired.loaded(signal);
        yield* answer(request, signal);
        // A list that was cut short must not look whole.
        stopped.throwIfAborted();
      } finally {
        release();
      }
    };
  }

  const whereToLook =
    controls.hubOf === undefined
      ? '"troupe status" lists them'
      : `for one of the fleet's, add --fleet ${controls.hubOf}`;

  /** An application and a pipeline may share a name; a command then reaches both. */
  function ownersOf(name: string): (ApplicationControl | PipelineControl)[] {
    const isTask = name.includes('/') && pipelines.has(name);
    const owners = isTask ? [pipelines] : [applications, pipelines].filter((owner) => owner.has(name));
    if (owners.length > 0) return owners;
    throw new NotFound(`no application or pipeline is named "${name}"; ${whereToLook}`);
  }

  const operate = (verb: 'stop' | 'start' | 'restart'): AgentControl['stop'] =>
    call(async ({ name }: { name: string }) => {
      for (const owner of ownersOf(name)) await owner[verb](name);
    });

  const terminals = new Map<string, ExecSession>();

  function application(name: string): string {
    if (applications.has(name)) return name;
    throw new NotFound(`no application is named "${name}"; ${whereToLook}`);
  }

  async function gone({ kind, name }: Declared, signal: AbortSignal): Promise<void> {
    if (kind === 'Application') await applications.gone(name, signal);
    if (kind === 'Pipeline') await pipelines.gone(name, signal);
  }

  function mayPurge(declared: readonly Declared[]): void {
    const pipeline = declared.find(({ kind }) => kind === 'Pipeline');
    const objection = pipeline && controls.objectionToPurging?.(pipeline.name);
    if (objection) throw new Refused(`nothing was deleted, since ${objection}`);
  }

  const fleet = Object.entries(controls.fleet).map(([name, method]) => [
    name,
    call(method as Parameters<typeof call>[0]),
  ]);

  const local: AgentControl = {
    // These two must answer even while the sources cannot load, since they say why.
    status: () => statusOf(controls, () => pipelines.status()),
    async *events(options, given) {
      const { signal, release } = either(stopped, given);
      try {
        yield* events.read(options, signal);
        stopped.throwIfAborted();
      } finally {
        release();
      }
    },
    why: call(async ({ name }) => [
      ...(await Promise.all(ownersOf(name).map((owner) => owner.why(name)))).flat(),
      ...desired.why(name),
    ]),
    logs: stream(async function* ({ name, ...request }, signal) {
      if (request.previous && request.follow)
        throw new Refused('--previous shows runs that are over, so there is nothing for --follow to follow');
      if ((request.since ?? request.timestamps) && (request.previous || pipelines.has(name)))
        throw new Refused('--since and --timestamps are for the present containers of an application');
      for (const owner of ownersOf(name)) yield* owner.logs(name, request, signal);
    }),

    apply: call(async ({ files, build, takeOver, ...options }, signal) => {
      const namesIn = ({ changes }: Applied): string[] =>
        options.dryRun ? [] : changes.flatMap(({ kind, name }) => (kind === 'Application' ? name : []));
      // Beforehand, so that no first container is refused.
      if (takeOver)
        for (const name of namesIn(await desired.apply(files, { ...options, dryRun: true })))
          await applications.allowTakeOver(name, signal);
      const applied = await desired.apply(files, options);
      if (build) for (const name of namesIn(applied)) applications.refresh(name, 'built');
      return applied;
    }),
    settled: call(async ({ kind, name }, signal) => {
      if (kind === 'Application') await applications.settled(name, signal);
      if (kind === 'Pipeline') await pipelines.settled(name, signal);
    }),
    delete: call(async ({ name, purge, handBack }, signal) => {
      if (purge) mayPurge(desired.declared().filter((each) => each.name === name));
      if (handBack) await applications.handBack(application(name), signal);
      let unknown: NotFound | undefined;
      const deleted = await desired.delete(name).catch((error: unknown) => {
        if (!(purge && error instanceof NotFound)) throw error;
        unknown = error;
        return [];
      });
      await Promise.all(deleted.map((each) => gone(each, signal)));
      if (unknown) await Promise.all([applications.gone(name, signal), pipelines.gone(name, signal)]);
      const purged = purge === true && (await pipelines.purge(name, signal));
      const hadVolumes = await (purge ? applications.purge(name, signal) : applications.keepsData(name));
      if (unknown && !purged && !hadVolumes) throw unknown;
      return {
        deleted,
        purged,
        ...(hadVolumes && { volumes: purge ? ('purged' as const) : ('kept' as const) }),
      };
    }),
    down: call(async ({ purge, final }, signal) => {
      if (purge) mayPurge(desired.declared());
      const deleted = await desired.down({ final });
      // Something withdrawn earlier may still be on its way out.
      const leaving = applications.status().map(({ name }): Declared => ({ kind: 'Application', name }));
      await Promise.all([...deleted, ...leaving].map((each) => gone(each, signal)));
      for (const { kind, name } of purge ? deleted : []) {
        if (kind === 'Application') await applications.purge(name, signal);
        if (kind === 'Pipeline') await pipelines.purge(name, signal);
      }
      return deleted;
    }),
    stop: operate('stop'),
    start: operate('start'),
    restart: operate('restart'),
    history: call(async ({ name }, signal) => applications.history(application(name), signal)),
    rollback: call(async ({ name, to }, signal) => applications.rollback(application(name), to, signal)),
    update: call(async ({ name }, signal) => {
      await applications.history(application(name), signal);
      applications.refresh(name, 'pulled');
    }),
    exec: stream(async function* ({ name, command, bytes = [], terminal }, signal) {
      const session = await applications.exec(name, { command, input: bytes, terminal }, signal);
      if (terminal) terminals.set(terminal.id, session);
      try {
        for await (const part of session.output)
          yield 'bytes' in part ? { stream: part.stream, base64: toBase64(part.bytes) } : part;
      } finally {
        if (terminal) terminals.delete(terminal.id);
      }
    }),
    resize: call(async ({ id, ...size }) => terminals.get(id)?.resize(size)),
    stats: call(async ({ name, sampleMs }, signal) =>
      applications.stats(name && application(name), sampleMs, signal),
    ),

    setSecret: call(({ name, ...secret }) => desired.setSecret(name, secret)),
    removeSecret: call(({ name, force }) => desired.removeSecret(name, force)),
    secrets: call(() => desired.secrets()),

    push: call(({ to, ...upload }, signal) => pipelines.push(to, upload, signal)),
    pushAll: stream(({ to, files }, signal) =>
      pipelines.pushAll(
        to,
        files.map(({ contents, ...upload }) => ({ ...upload, bytes: [contents] })),
        signal,
      ),
    ),
    drained: call(({ name, flush }, signal) => pipelines.drained(name, signal, { flush })),
    flush: call(({ name, setAside }, signal) => pipelines.flush(name, { setAside }, signal)),
    values: stream(async function* ({ of, follow, name: glob, where = {} }, signal) {
      const fits = glob === undefined ? undefined : await controls.nameMatcher(glob);
      const wanted = Object.entries(where);
      const plainName = glob !== undefined && /^[\p{L}\p{N}_. -]+$/u.test(glob) ? glob : undefined;
      const sought =
        plainName === undefined && wanted.length === 0 ? undefined : { name: plainName, keys: where };
      for await (const value of pipelines.values(of, { follow, sought }, signal)) {
        const { name, keys = {} } = value;
        if (fits && (name === undefined || !fits(name))) continue;
        if (wanted.every(([key, text]) => own(keys, key) === text)) yield shownValue(value);
      }
    }),
    value: call(({ id }) => pipelines.value(id).then(shownValue)),
    read: stream(({ id }, signal) => pipelines.read(id, signal)),
    lineage: stream(async function* ({ id, forwards }, signal) {
      for await (const { value, distance } of pipelines.lineage(
        id,
        forwards ? 'forwards' : 'backwards',
        signal,
      ))
        yield { value: shownValue(value), distance };
    }),
    replay: call(({ task, ids }) => pipelines.replay(task, ids)),
    replayStale: call(({ task }, signal) => pipelines.replayStale(task, signal)),
    failed: stream(async function* (_, signal) {
      for await (const snapshot of pipelines.failed(signal)) yield shownSetAside(snapshot);
    }),
    retry: call(({ id }) => pipelines.retry(id)),
    discard: call(({ id }) => pipelines.discard(id)),
    retryEach: stream(({ ids }, signal) => pipelines.decideEach('retry', ids, signal)),
    discardEach: stream(({ ids }, signal) => pipelines.decideEach('discard', ids, signal)),
    retryAll: call(({ name }, signal) => pipelines.retryAll(name, signal)),
    discardAll: call(({ name }, signal) => pipelines.discardAll(name, signal)),
    repair: call(({ name, dryRun }, signal) => pipelines.repair(name, { dryRun }, signal)),

    ...(Object.fromEntries(fleet) as Controls['fleet']),

    nats: call((_, signal) => controls.natsAccess(signal)),
    async inspector() {
      await started;
      const url = controls.inspectorUrl?.();
      if (url === undefined)
        throw new Refused('this agent does not listen for HTTP, so it serves no inspector');
      return url;
    },
    // It is wanted most when the sources cannot load.
    async *supportBundle(_, signal = stopped) {
      await started;
      if (controls.bundle === undefined)
        throw new Refused('this agent has no recorder, so it makes no support bundle');
      for await (const bytes of controls.bundle(signal)) yield { base64: toBase64(bytes) };
    },
  };
  return withRemotes(local, controls.remotes);
}
