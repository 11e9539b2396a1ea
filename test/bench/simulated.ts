import { createHash } from 'node:crypto';
import * as assert from 'uvu/assert';
import { createApplications } from '../../actors/applications/index.ts';
import { createRoot } from '../../actors/root.ts';
import { fakeRecords } from '../../adapters/memory/records.ts';
import { FakeRuntime, type FakeWorkload } from '../../adapters/memory/runtime.ts';
import { carries, LABEL, type Labels } from '../../machines/workloads/workload.ts';
import { application } from '../support/applications/world.ts';
import { indexes } from './line-counts.ts';
import { elapsedMs } from './measure.ts';

/** Finds an application's workloads without a walk over all, so that only the agent's own cost grows. */
class IndexedRuntime extends FakeRuntime {
  readonly #byApplication = new Map<string, FakeWorkload[]>();

  constructor() {
    super();
    this.observe(({ type, workload }) => {
      assert.ok(type === 'created' || type === 'started', `a workload was ${type}`);
      const name = workload.labels[LABEL.application];
      if (type === 'created')
        this.#byApplication.set(name, [...(this.#byApplication.get(name) ?? []), workload]);
    });
  }

  override workloads(labels: Labels = {}): FakeWorkload[] {
    const name = labels[LABEL.application];
    if (name === undefined) return super.workloads(labels);
    return (this.#byApplication.get(name) ?? []).filter((workload) => carries(workload.labels, labels));
  }
}

/** The time from declaring `count` applications until all run, with the runtime and the records in memory. */
export async function timeSimulatedStart(count: number): Promise<number> {
  const containers = new IndexedRuntime();
  const stored = new Map();
  const branch = createApplications({
    containers,
    host: new FakeRuntime({ isolated: false }),
    labels: {},
    versionKey: 'key',
    secrets: { get: async () => undefined },
    environment: {
      agentName: 'bench',
      now: Date.now,
      random: Math.random,
      bootId: 'first',
      sha256: (text) => createHash('sha256').update(text).digest('hex'),
      report: () => {},
    },
    logs: fakeRecords(),
    records: {
      all: async () => new Map(stored),
      get: async (key) => stored.get(key),
      put: async (key, record) => void stored.set(key, record),
      delete: async (key) => void stored.delete(key),
    },
  });
  const actor = createRoot(branch.logic).start();
  const specs = indexes(count).map((index) => application({ name: `app${index}` }));

  const ms = await elapsedMs(() => {
    for (const spec of specs) actor.send({ type: 'application.declared', spec });
    actor.send({ type: 'desired.loaded', complete: true });
    // Nothing here waits for a timer or for I/O, so all is done before the event loop turns.
    return new Promise(setImmediate);
  });

  const states = branch.control(() => actor).status();
  actor.stop();
  assert.is(states.filter(({ state }) => state === 'running').length, count);
  assert.is(containers.running().length, count);
  return ms;
}
