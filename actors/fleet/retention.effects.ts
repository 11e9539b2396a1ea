import type { Ledger } from '../../machines/pipelines/task/ledger.ts';
import { urisInHand, urisInTask } from '../pipelines/retention/references.ts';
import { reportingFailure, trimPipeline } from '../pipelines/retention/retention.effects.ts';
import type { Stage } from '../pipelines/stage.ts';
import { lowDisk } from '../pipelines/task/backpressure.ts';
import type { PipelineStore } from '../ports/links.ts';
import type { FleetMember } from './member.ts';
import { objectNameOf } from './shared-files.ts';

/** As NATS has them now: by this agent's own spec, a link that it has not heard of would seem to need nothing. */
async function* pipelinesOf(
  { links, desired }: FleetMember,
  signal: AbortSignal,
): AsyncGenerator<PipelineStore> {
  for (const name of await links.pipelines(signal)) {
    const store = await links.find(name, signal);
    if (store?.spec.fleet?.name === desired.store.name) yield store;
  }
}

export async function trimLogs(
  member: FleetMember,
  stage: Stage,
  signal: AbortSignal,
): Promise<{ trimmed: boolean }> {
  let trimmed = false;
  for await (const store of pipelinesOf(member, signal)) {
    const failed = reportingFailure(stage, signal, store.spec.name);
    if (stage.stores.has(store.spec.name) && (await trimPipeline(stage, store, false, signal).catch(failed)))
      trimmed = true;
  }
  return { trimmed };
}

export async function sweepObjects(member: FleetMember, stage: Stage, signal: AbortSignal): Promise<void> {
  async function* needed(): AsyncGenerator<string> {
    for await (const { spec, tasks } of pipelinesOf(member, signal)) {
      for (const [name, task] of tasks) {
        for await (const uri of urisInTask(stage, { pipeline: spec.name, task: name }, task, signal))
          yield* [objectNameOf(uri) ?? []].flat();
      }
    }
  }
  const { objects } = member.desired.store;
  const swept = await objects
    .sweep(needed(), stage.settings.sweepGraceMs, signal)
    .catch(reportingFailure(stage, signal));
  if (!swept?.removed) return;
  const message = `removed ${swept.removed} payloads, ${swept.freedBytes} bytes, from the object store`;
  stage.environment.report({ type: 'retention.swept', level: 'debug', message });
}

/** Whatever is journalled can be fetched again, so only what this agent has in hand must stay. */
export async function clearCache(
  { times }: FleetMember,
  stage: Stage,
  liveLedgers: () => Ledger[],
): Promise<void> {
  const isLow = (await lowDisk(stage)) !== undefined;
  const keepMs = isLow ? Math.min(times.cacheMs, stage.settings.sweepGraceMs) : times.cacheMs;
  await stage.files.sweep(urisInHand(stage, liveLedgers), keepMs);
}
