import type { PipelineStatus } from '../../actors/ports/control.ts';
import type { Links } from '../../actors/ports/links.ts';
import { unread } from '../../machines/pipelines/changes.ts';
import type { PipelineContext } from '../../machines/pipelines/pipeline.machine.ts';
import { pipelineId } from '../../machines/pipelines/pipelines.machine.ts';
import { linksOf } from '../../machines/pipelines/plan.ts';
import { inSlot, slotInputs } from '../../machines/pipelines/policies/slots.ts';
import { isFileDrop } from '../../machines/pipelines/spec.ts';
import type { TaskContext } from '../../machines/pipelines/task/context.ts';
import { cursorOf, type Ledger } from '../../machines/pipelines/task/ledger.ts';
import type { LinkEntry, PipelineEntry, TaskEntry } from '../format.ts';
import { snapshotOf, type Tracked, type Tracker } from './tracker.ts';

/** A pause longer than this is not counted into a rate. */
const LONGEST_INTERVAL_MS = 60_000;

interface Reading {
  readonly time: number;
  readonly cursors: ReadonlyMap<string, number>;
}

/** Reads what `status` does not say of a pipeline: its shape, its slots, and each link's backlog and rate. */
export class Flow {
  readonly #tracker: Tracker;
  readonly #links: Pick<Links, 'find'>;
  readonly #readings = new WeakMap<Tracked, Reading>();

  constructor(tracker: Tracker, links: Pick<Links, 'find'>) {
    this.#tracker = tracker;
    this.#links = links;
  }

  async read(status: PipelineStatus, signal: AbortSignal): Promise<Pick<PipelineEntry, 'tasks' | 'links'>> {
    const actors = [...this.#tracker.live.values()];
    const actor = actors.find(({ ref }) => ref.id === pipelineId(status.name));
    const context = (actor && snapshotOf(actor.ref)?.context) as PipelineContext | undefined;
    const spec = context?.spec ?? context?.wanted.spec;
    const ledgers = new Map<string, Ledger>();
    for (const { ref, parent, chart } of actors) {
      const task = parent === actor && chart.chart.id === 'task' ? snapshotOf(ref) : undefined;
      if (!task?.matches('active')) continue;
      const { plan, ledger } = task.context as TaskContext;
      ledgers.set(plan.task, ledger);
    }

    const tasks = status.tasks.map((task): TaskEntry => {
      const written = spec?.tasks.find(({ name }) => name === task.name);
      const slots = ledgers.get(task.name)?.slots ?? {};
      return {
        ...task,
        type: written?.type ?? written?.executor?.image ?? '',
        takesUploads: written !== undefined && isFileDrop(written),
        stopped: context?.stopped === true,
        slots: (written ? slotInputs(written) : []).map(({ name, min }) => ({
          input: name,
          held: inSlot(slots, name).length,
          min,
        })),
      };
    });
    if (!actor || !spec) return { tasks, links: [] };

    const store = ledgers.size > 0 ? await this.#links.find(status.name, signal).catch(() => {}) : undefined;
    const before = this.#readings.get(actor);
    const now = { time: performance.now(), cursors: new Map<string, number>() };
    this.#readings.set(actor, now);
    const links = linksOf(spec).map(async ({ key, from, to }): Promise<LinkEntry> => {
      const ends = { from: from.task, output: from.output, to: to.task, input: to.input };
      const ledger = ledgers.get(to.task);
      if (!ledger) return { ...ends, perSecond: 0 };
      const cursor = cursorOf(ledger, key);
      now.cursors.set(`${to.task} ${key}`, cursor);
      const taken = Math.max(0, cursor - (before?.cursors.get(`${to.task} ${key}`) ?? cursor));
      const seconds = Math.min(now.time - (before?.time ?? 0), LONGEST_INTERVAL_MS) / 1000;
      const log = store?.tasks.get(from.task)?.outputs.get(from.output);
      const extent = await log?.extent(signal).catch(() => undefined);
      return {
        ...ends,
        backlog: extent && unread(extent, cursor),
        perSecond: Number((taken / seconds).toPrecision(2)),
      };
    });
    return { tasks, links: await Promise.all(links) };
  }
}
