import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { either } from '../../../machines/kit/waiting.ts';
import { callsAgent } from '../../../machines/pipelines/plan.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import type { ListenerEvent } from '../../../machines/pipelines/runners/run.machine.ts';
import { OUT_OF_MEMORY } from '../../../machines/pipelines/snapshot/failures.ts';
import { snapshotData } from '../../../machines/pipelines/template-data.ts';
import { type Payload, parentsOf, valueId } from '../../../machines/pipelines/values/value.ts';
import type { ExecutorCalls, Gate, QuotedSnapshot } from '../../ports/executor-services.ts';
import type { Connection } from '../../ports/runtime.ts';
import { sparing } from '../retention/references.ts';
import { sealed } from '../snapshot/sealing.ts';
import { offersOf, outputLogOf, type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { takesAnother } from '../task/backpressure.ts';
import { addToInbox } from '../task/inbox-values.ts';
import { runName, workspaceName } from './naming.ts';
import { hasLostAProcess } from './observations.ts';
import { renderBytes } from './rendering.ts';
import { guardAdoptedRun, UnheardAnswers } from './repeated-outputs.ts';
import { namesForExecutor } from './services.ts';

/** `port` is 0 unless the run is adopted. */
interface Listening {
  readonly order: RunOrder;
  readonly port: number;
}

type Tell = (event: ListenerEvent) => void;

/** Opens the run's gRPC listener, if it needs one, and gives the function that closes it. */
export function listen(stage: Stage, { order, port }: Listening, tell: Tell): () => void {
  if (!callsAgent(order.plan)) return () => {};
  const closing = new AbortController();
  const opened = (async () => {
    const host = await stage.runtime.agentHost(closing.signal);
    const calls = executorCalls(stage, { order, port }, tell, closing.signal);
    const listener = await stage.services.listen(host, port, calls, gateOf(stage, order, closing.signal));
    tell({ type: 'listener.opened', callback: { host, port: listener.port } });
    return listener;
  })();
  opened.catch((error: unknown) => tell({ type: 'listener.failed', error }));
  return () => {
    closing.abort(new Refused('this run is over'));
    offersOf(stage, order.plan).leave(order.tag);
    opened.then((listener) => listener.close()).catch(() => {});
  };
}

/** The runtime is asked about each connection, since an address passes to another workload when this one ends. */
function gateOf(stage: Stage, order: RunOrder, closed: AbortSignal): Gate {
  const { runtime, environment } = stage;
  const { pipeline, task } = order.plan;
  const name = runName(stage, order);
  const isOwn = async (connection: Connection): Promise<boolean> =>
    runtime.dialled?.(name, connection, closed) ??
    (await runtime.addressOf(name, connection.from.port, closed)).host === connection.from.host;
  let hasWarned = false;
  return async (connection) => {
    if (await isOwn(connection)) return true;
    const message = `${pipeline}/${task}: a call from ${connection.from.host} was refused, as it is not from the run ${name}`;
    if (!hasWarned) environment.report({ type: 'executor.refused', level: 'warn', pipeline, task, message });
    hasWarned = true;
    return false;
  };
}

/** Answers the gRPC calls of one run. `closed` aborts when the run may make no more. */
function executorCalls(
  stage: Stage,
  { order, port }: Listening,
  tell: Tell,
  closed: AbortSignal,
): ExecutorCalls {
  const { plan, tag } = order;
  const runner = runnerOf(plan);
  const offers = offersOf(stage, plan);
  const workspace = stage.files.workspace(workspaceName(stage, order));
  const idOf = (number: number): string => snapshotId(taskStoreOf(stage, plan), number);
  const current = (): RunOrder['snapshot'] => order.snapshot ?? offers.heldBy(tag)?.attempt.snapshot;
  const unheard = new UnheardAnswers();
  const guardAgainstRepeat = port === 0 ? undefined : guardAdoptedRun(workspace);

  /** For what is committed while the run goes on, with no exit to be judged by. */
  async function requireWholeRun(): Promise<void> {
    if (!(await hasLostAProcess(stage, order, closed))) return;
    offers.leave(tag, OUT_OF_MEMORY);
    tell({ type: 'listener.outOfMemory' });
    throw new Refused('a process of this run was killed for memory');
  }

  function declared(output: string): string {
    if (plan.spec.outputs.some(({ name }) => name === output)) return output;
    const names = plan.spec.outputs.map(({ name }) => name).join(', ');
    throw new NotFound(
      `the task ${plan.task} has no output ${JSON.stringify(output)}; it has ${names || 'none'}`,
    );
  }

  function heldId(output: string, snapshot: number, index: number): string {
    return valueId(outputLogOf(stage, { ...plan, output }).key, { kind: 'snapshot', snapshot, index });
  }

  /** A run with no commit to wait for publishes at once, as any outsider does. */
  async function publishNow(output: string, payload: Payload): Promise<string | undefined> {
    const fits = await takesAnother(stage, storeOf(stage, plan.pipeline), {
      pipeline: plan.pipeline,
      task: plan.task,
      output,
    });
    if (!fits) return undefined;
    await requireWholeRun();
    const request = { output, payload, inputs: parentsOf(order.snapshot?.inputs ?? {}) };
    return sparing(stage, [payload], () => addToInbox(taskStoreOf(stage, plan), request));
  }

  async function takeOutput(
    name: string,
    uri: string,
    quoted: QuotedSnapshot | undefined,
  ): Promise<string | undefined> {
    const output = declared(name);
    const held = offers.heldBy(tag);
    const payload = await stage.files.accept(uri);
    closed.throwIfAborted();
    if (runner.commitsAtExit && order.snapshot !== undefined) {
      await guardAgainstRepeat?.(output, payload.uri);
      return heldId(output, order.snapshot.number, await workspace.hold([{ output, ...payload }]));
    }
    const heldNumber = held?.attempt.snapshot.number;
    const quotesAnother =
      quoted !== undefined &&
      quoted.id !== '' &&
      (heldNumber === undefined || idOf(heldNumber) !== quoted.id);
    if (
      runner.asksForSnapshots &&
      (held !== offers.heldBy(tag) || (quotesAnother && plan.incoming.length > 0))
    ) {
      throw new Refused('that snapshot is no longer in hand: call OutputReady between its Next and its Ack');
    }
    if (held === undefined) return publishNow(output, payload);
    return heldId(output, held.attempt.snapshot.number, await held.builder.add([{ output, ...payload }]));
  }

  return {
    async next(signal) {
      if (!runner.asksForSnapshots)
        throw new Refused('only a task with launchPolicy: Custom takes snapshots by Next');
      const until = either(signal, closed);
      const attempt = await offers.take(tag, until.signal).finally(until.release);
      if (attempt !== undefined) unheard.forget();
      return attempt && { id: idOf(attempt.snapshot.number), inputs: attempt.snapshot.inputs };
    },

    async ack(id) {
      const held = offers.heldBy(tag);
      if (held === undefined || idOf(held.attempt.snapshot.number) !== id) return;
      await requireWholeRun();
      if (offers.heldBy(tag) !== held) return;
      unheard.forget();
      await offers.ack(tag, (attempt, result) => sealed(stage, attempt, result));
    },

    executeTemplate(template, quoted) {
      const own = current();
      const snapshot: QuotedSnapshot | undefined =
        quoted ?? (own && { id: idOf(own.number), inputs: own.inputs });
      return renderBytes(stage, template, snapshotData(plan.spec, snapshot, namesForExecutor(stage, plan)));
    },

    outputReady: (name, uri, quoted, signal) =>
      unheard.answer(`${name} ${uri}`, signal, () => takeOutput(name, uri, quoted)),

    async createFileUri(where, localPath) {
      const output =
        'output' in where ? where.output : where.volumeName || (where.volumePath.split('/').at(-1) ?? '');
      return (await workspace.store(declared(output), localPath, false, closed)).uri;
    },

    read: (uri) => stage.files.read(uri, closed),
  };
}
