/** A pipeline's stored data on fakes, with no actor around it, for tests that count reads and writes. */
import { createHash } from 'node:crypto';
import { createStage } from '../../actors/pipelines/stage.ts';
import { fakeFiles } from '../../adapters/memory/files.ts';
import { FakeNats, fakeLinks } from '../../adapters/memory/links.ts';
import { defaultPipelineSettings } from '../../machines/pipelines/settings.ts';
import { readTasks } from './collecting.ts';

export const NEVER = new AbortController().signal;

export async function keptData(tasks, settings = {}, retention = {}) {
  const clock = { now: 0 };
  const now = () => clock.now;
  const nats = new FakeNats({ now });
  const cost = { calls: [] as string[], valuesRead: 0 };
  const faults = { before: (_call: string) => {} };
  nats.around = (call, effect) => {
    faults.before(call);
    const answer = effect();
    cost.calls.push(call);
    if (call === 'output.read') cost.valuesRead += (answer as unknown[]).length;
    return answer;
  };
  const links = fakeLinks(nats);
  const files = fakeFiles({ now });
  const { spec, problems } = await readTasks(tasks);
  if (!spec) throw new Error(JSON.stringify(problems));
  const store = await links.open({ ...spec, retention: { intermediates: {}, results: {}, ...retention } });
  const notices: any[] = [];
  const environment = {
    now,
    sha256: (text: string) => createHash('sha256').update(text).digest('hex'),
    report: (notice) => notices.push(notice),
  };
  const deps: any = { links, files, environment, owners: { all: async () => new Map() } };
  const stage = createStage(deps, { ...defaultPipelineSettings, ...settings });
  stage.stores.set('p', store);
  return {
    clock,
    nats,
    files,
    store,
    stage,
    notices,
    faults,
    front: { stage, root: () => undefined },
    task: (name: string) => store.tasks.get(name),
    log: (name: string) => store.tasks.get(name).outputs.get('out'),
    /** What `work` asks of NATS. */
    async costOf(work: () => Promise<unknown>) {
      Object.assign(cost, { calls: [], valuesRead: 0 });
      await work();
      const { calls, valuesRead } = cost;
      return { valuesRead, count: (call: string) => calls.filter((each) => each === call).length };
    },
  };
}
