/** Drives the code with which a task collects, journals and recovers, with no actor around it. */
import { entryOf, wholeLedger } from '../../actors/pipelines/task/entries.ts';
import { fakeFiles } from '../../adapters/memory/files.ts';
import { manifestReader } from '../../assembly/task-types.ts';
import { plansOf } from '../../machines/pipelines/plan.ts';
import { policyOf } from '../../machines/pipelines/policies/index.ts';
import { defaultPipelineSettings } from '../../machines/pipelines/settings.ts';
import { collect } from '../../machines/pipelines/task/collect.ts';
import { emptyLedger } from '../../machines/pipelines/task/ledger.ts';
import { withRequest } from '../../machines/pipelines/task/requests.ts';
import { resume } from '../../machines/pipelines/task/resume.ts';

export const step = (name, inputs, fields = {}) => ({
  name,
  inputs: Object.entries(inputs).map(([input, from]) => ({
    name: input,
    ...(typeof from === 'string' ? { from } : from),
  })),
  outputs: [{ name: 'out' }],
  executor: { image: 'work', command: ['work'] },
  ...fields,
});
export const drop = (name) => ({ name, type: 'FileDrop' });
export const splitter = (name, from) => ({ name, type: 'FileSplit', inputs: [{ name: 'in', from }] });

export const manifestOf = (tasks) =>
  JSON.stringify({
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name: 'p' },
    spec: { tasks },
  });

export async function readTasks(tasks) {
  const { documents, problems } = await manifestReader.readTogether(
    [{ file: 'p.json', bytes: Buffer.from(manifestOf(tasks)) }],
    {},
  );
  return { spec: documents[0]?.spec, problems };
}

/** The plan of the last of these tasks. */
export async function lastPlan(tasks) {
  const { spec, problems } = await readTasks(tasks);
  if (!spec) throw new Error(JSON.stringify(problems));
  return plansOf(spec).at(-1);
}

const STORE = { key: 'task', inbox: { reached: () => 0 }, outputs: new Map() };

export class Collector {
  /** Each as its ids by input, with `!` if it is set aside unmatched, `?` if it is partial and `-` if it is empty. */
  cuts = [];
  snapshots = [];
  now = 0;
  files = fakeFiles({ now: () => 0 });
  #saved = emptyLedger;
  #position = 0;

  constructor(plan, settings = {}) {
    this.plan = plan;
    this.settings = { ...defaultPipelineSettings, entryRecords: 2, entryChanges: 3, ...settings };
    this.ledger = resume(plan, emptyLedger, { links: {}, inbox: 0 }, false);
  }

  /** `arrivals` are `[input, value]`, and all wait on their links at once. */
  arrive(...arrivals) {
    const createdAt = new Date(this.now).toISOString();
    let feeds = Object.fromEntries(
      this.plan.incoming.map(({ key, from, to }) => {
        const own = arrivals.filter(([input]) => input === to.input);
        const placed = own.map(([, value]) => ({
          position: ++this.#position,
          value: { uri: 'data:,', createdAt, ...from, ...value },
        }));
        return [key, { arrivals: [...(this.unread?.[key].arrivals ?? []), ...placed] }];
      }),
    );
    for (let before; before !== this.ledger; ) {
      before = this.ledger;
      for (const feed of Object.values(feeds)) feed.caughtUp = true;
      const { plan, settings, now } = this;
      ({ ledger: this.ledger, feeds } = collect({
        plan,
        settings,
        now,
        awakeSince: -1e9,
        ledger: before,
        feeds,
      }));
      for (const snapshot of this.ledger.open) this.#note(snapshot);
      if (this.ledger.open.length > 0) this.ledger = { ...this.ledger, open: [] };
    }
    this.unread = feeds;
  }

  #note(snapshot) {
    const { inputs, unmatched, absent, outcome } = snapshot;
    const ids = Object.keys(inputs)
      .sort()
      .map((input) => inputs[input].map(({ id }) => id).join(' '));
    this.cuts.push(`${absent ? '-' : unmatched ? '!' : outcome ? '?' : ''}${ids.join('; ')}`);
    this.snapshots.push(snapshot);
  }

  pass(ms) {
    this.now += ms;
    this.arrive();
  }

  request(request) {
    this.ledger = withRequest(this.plan, this.ledger, { position: 0, ...request });
    this.arrive();
  }

  async save() {
    const entry = await entryOf(this, STORE, this.ledger, this.#saved);
    this.#saved = this.ledger;
    return JSON.parse(JSON.stringify(entry));
  }

  /** Goes on from nothing but the journal's entry and the file store. */
  async restart(plan = this.plan) {
    const { ledger, lostPage } = await wholeLedger(this.files, await this.save());
    const links = Object.fromEntries(plan.incoming.map(({ key }) => [key, this.#position]));
    if (plan !== this.plan) this.unread = undefined;
    [this.plan, this.#saved, this.ledger] = [plan, ledger, resume(plan, ledger, { links, inbox: 0 }, false)];
    this.arrive();
    return lostPage;
  }

  get waiting() {
    return [...policyOf(this.plan).waiting(this.ledger)];
  }
}
