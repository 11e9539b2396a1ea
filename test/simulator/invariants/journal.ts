import type { Ledger } from '../../../machines/pipelines/task/ledger.ts';
import { PIPELINE } from '../scenario.ts';
import type { World } from '../world.ts';
import type { Invariant } from './invariant.ts';

/** A page that is gone reads as empty: another invariant reports that. */
export function pageIn(world: World, { uri }: { uri: string }): any[] {
  return JSON.parse(Buffer.from(world.payload(uri) ?? Buffer.from('[]')).toString());
}

/** What the server holds, whatever any agent believes, with the values that snapshots keep in their own pages. */
export function storedLedger(world: World, task: string): Ledger | undefined {
  const journal = world.nats.pipelines.get(PIPELINE)?.tasks.get(task)?.journal;
  const entry = journal && JSON.parse(journal.json);
  for (const { inputs, more = [] } of entry?.open ?? [])
    for (const [input, value] of more.flatMap((page) => pageIn(world, page))) inputs[input].push(value);
  return entry;
}

const FIRST = 'nothing is started or published before it is in the journal';

export const journalComesFirst: Invariant = ({ world, devices, workloads }) => {
  const tasks = world.scenario.pipeline?.tasks ?? [];
  const last = new Map<string, { revision: number; ledger: Ledger }>();
  /** The names of the workloads of each run, by `task tag`. */
  const names = new Map<string, string[]>();

  for (const { engine } of devices) {
    engine.observe(({ type, workload: { name, labels } }) => {
      const [task, tag] = [labels['troupe.task'] ?? '', labels['troupe.run'] ?? ''];
      if (type !== 'created' || !/^\d+-\d+$/.test(tag)) return;
      names.set(`${task} ${tag}`, [...(names.get(`${task} ${tag}`) ?? []), name]);
      if (Number.parseInt(tag) > (storedLedger(world, task)?.lastSnapshot ?? 0))
        world.violate(FIRST, `${name} was created before its snapshot was cut`);
    });
  }

  world.nats.subscribers.add({
    pattern: 'troupe.out.>',
    deliver({ bytes }) {
      const { id, task } = JSON.parse(Buffer.from(bytes).toString());
      const number = Number(/-s(\d+)/.exec(id)?.[1]);
      const isCommitted = storedLedger(world, task)?.open.some(
        (open) => open.number === number && open.outcome,
      );
      if (number && !isCommitted)
        world.violate(FIRST, `${id} was published while the journal had no commit of it`);
    },
  });

  // A removal that nobody waits for any more may hit a later run of the same name.
  world.on('landing', ({ name, subject, stray }) => {
    if (stray && (name === 'engine.remove' || name === 'engine.stop')) workloads.unlucky.add(subject);
  });

  world.on('landed', ({ name }) => {
    if (name !== 'nats.journal.append') return;
    for (const { name: task, kind, warm } of tasks) {
      const revision = world.nats.pipelines.get(PIPELINE)?.tasks.get(task)?.journal?.revision;
      const before = last.get(task);
      if (revision === undefined || revision === before?.revision) continue;
      const ledger = storedLedger(world, task) as Ledger;
      last.set(task, { revision, ledger });
      world.detail(
        'journal',
        () =>
          `${task} ${JSON.stringify({ ...ledger, slots: undefined, open: ledger.open.map(({ number, failures, outcome }) => [number, failures, outcome?.kind]) })}`,
      );
      if (
        before &&
        (ledger.lastSnapshot < before.ledger.lastSnapshot || ledger.published < before.ledger.published)
      )
        world.violate('a journal never goes back', `${task} forgot a snapshot at revision ${revision}`);
      for (const { number, failures, lastFailure, outcome } of ledger.open) {
        const earlier = before?.ledger.open.find((open) => open.number === number);
        if (earlier?.outcome && JSON.stringify(earlier.outcome) !== JSON.stringify(outcome))
          world.violate('a journal never goes back', `the commit of snapshot ${number} of ${task} changed`);
        // A long-lived executor's end fails whichever snapshot it held, so its runs have no name of their own.
        if (failures <= (earlier?.failures ?? 0) || kind === 'custom' || warm) continue;
        if (!names.get(`${task} ${number}-${failures}`)?.some((run) => workloads.unlucky.has(run)))
          world.violate(
            'only a run that failed costs a retry',
            `attempt ${failures} at snapshot ${number} of ${task} was charged: ${lastFailure}`,
          );
      }
    }
  });
  return {};
};
