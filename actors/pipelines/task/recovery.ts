import { Corrupt } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import { linksFrom, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import type { Traces } from '../../../machines/pipelines/task/catching-up.ts';
import type { Recovered } from '../../../machines/pipelines/task/context.ts';
import { checkedLedger, cursorOf, type Ledger } from '../../../machines/pipelines/task/ledger.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { urisInResult } from '../retention/references.ts';
import { workspacePrefix } from '../runners/naming.ts';
import { outputLogOf, type Stage, snapshotId, taskStoreOf } from '../stage.ts';
import { reportDamage } from './damage.ts';
import { wholeLedger } from './entries.ts';
import { ledgerOf } from './reading.ts';

export async function lastPublished(store: TaskStore, signal: AbortSignal): Promise<number> {
  const marks = await Promise.all([...store.outputs.values()].map((log) => log.lastSnapshot(signal)));
  let last = Math.max(0, ...marks);
  for await (const { id } of store.setAside.all(signal)) {
    const snapshot = id.replace(/n\d+$/, '');
    const number = Number(snapshot.slice(snapshot.lastIndexOf('-') + 1));
    if (snapshot === snapshotId(store, number)) last = Math.max(last, number);
  }
  return last;
}

async function lastBegun(stage: Stage, { pipeline, task, spec }: TaskPlan): Promise<number> {
  if (spec.executor === undefined) return 0;
  const prefix = workspacePrefix(stage, pipeline, task);
  const tags = (await stage.files.workspaces()).flatMap((name) =>
    name.startsWith(prefix) ? name.slice(prefix.length) : [],
  );
  return Math.max(0, ...tags.map((tag) => Number(/^(\d+)-\d+$/.exec(tag)?.[1] ?? 0)));
}

async function lostResults(stage: Stage, plan: TaskPlan, { open }: Ledger): Promise<Traces['lostResults']> {
  const lost: Traces['lostResults'][number][] = [];
  for (const { number, outcome } of open) {
    if (outcome?.kind !== 'succeeded') continue;
    try {
      // On a fleet, looking for a payload would fetch it.
      for await (const uri of urisInResult(stage, outcome)) if (!plan.fleet) await stage.files.accept(uri);
    } catch (error) {
      if (!(error instanceof Corrupt)) throw error;
      lost.push({ number, reason: error.message });
    }
  }
  return lost;
}

/** The journal is read first: if its owner writes after that, the claim fails, and the rest is read again. */
export async function readJournal(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<Recovered> {
  const { environment } = stage;
  const store = taskStoreOf(stage, plan);
  const latest = await store.journal.latest<Ledger>(signal);
  if (latest?.damage?.isFinal === false) throw new Corrupt(reportDamage(stage, plan, latest.damage.reason));
  const { ledger, lostPage } = await wholeLedger(stage.files, checkedLedger(latest?.state), signal);
  const ends = plan.incoming.map(async ({ key, from }) => {
    const { last } = await outputLogOf(stage, { pipeline: plan.pipeline, ...from }).extent(signal);
    return [key, last] as const;
  });
  return {
    writer: environment
      .sha256(`${environment.agentName} ${environment.now()} ${environment.random()}`)
      .slice(0, 16),
    revision: latest?.revision ?? 0,
    ledger,
    isPure: runnerOf(plan).builtIn === 'step' && stage.taskTypes.get(plan.spec.type ?? '')?.isPure === true,
    ends: {
      links: Object.fromEntries(await Promise.all(ends)),
      inbox: (await store.inbox.extent(signal)).last,
    },
    traces: {
      published: await lastPublished(store, signal),
      begun: await lastBegun(stage, plan),
      spent: await store.unflushed?.spent(),
      lostResults: await lostResults(stage, plan, ledger),
      lostEntries: latest?.damage?.reason,
      lostPage,
    },
  };
}

/** Before any task writes: a log that is shorter than a ledger remembers would hide new entries behind a cursor. */
export async function mendLogs({ spec, tasks }: PipelineStore, signal: AbortSignal): Promise<void> {
  const read = [...tasks].map(async ([name, task]) => [name, await ledgerOf(task, signal)] as const);
  const ledgers = new Map(await Promise.all(read));
  for (const [name, { key, inbox, outputs }] of tasks) {
    const { reached = {}, inboxCursor = 0 } = ledgers.get(name) ?? {};
    await inbox.mend(Math.max(inboxCursor, own(reached, key) ?? 0), signal);
    for (const [output, log] of outputs) {
      const cursors = linksFrom(spec, name, output).map((link) =>
        cursorOf(checkedLedger(ledgers.get(link.to.task)), link.key),
      );
      await log.mend(Math.max(own(reached, log.key) ?? 0, ...cursors), signal);
    }
  }
}
