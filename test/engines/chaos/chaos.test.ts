import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { until, within } from '../../support/wait.ts';
import { audit, auditSink, differences } from '../../chaos/audit.ts';
import { fleetOfThree, loneAgent } from '../../chaos/grounds.ts';
import { storm } from '../../chaos/storm.ts';
import { bodies, owed, PIPELINE } from '../../chaos/subject.ts';
import { Uploader } from '../../chaos/uploads.ts';

const seed = Number(process.env.CHAOS_SEED ?? 1);
const kills = Number(process.env.CHAOS_KILLS ?? 12);
const mix: any = process.env.CHAOS_MIX ?? 'kills';
const settleMs = 180_000 + kills * 3000;

const test = suite('chaos', { needs: ['docker', 'nats', 'power'], timeoutMs: settleMs + kills * 30_000 });

test('the audit tells lost, repeated, misplaced and wrong values apart', () => {
  assert.equal(differences(['a', 'b', 'c', 'd'], ['a', 'c', 'b', 'c', 'x']), {
    lost: ['d'],
    duplicated: ['c'],
    outOfOrder: ['b'],
    wrong: ['x'],
  });
});

test("the audit tells a sink's lost, doubled, early and empty files apart", () => {
  const values = ['a', 'b', 'c'].map((id) => ({ id, body: id.toUpperCase() }));
  assert.equal(auditSink(values, [['save b B'], ['save a '], ['save a A', 'save b B', 'save b2 B']]), {
    lost: ['save c C'],
    duplicated: ['save b2 B'],
    outOfOrder: ['save b B'],
    wrong: ['save a ', 'save b2 B'],
  });
});

test(`nothing is lost, doubled, misplaced or left over in ${kills} kills (seed ${seed})`, async (context) => {
  const began = Date.now();
  const ground = await (mix === 'fleet' ? fleetOfThree(context) : loneAgent(context, mix));
  context.onFailure(async () => console.error(await ground.agent().control.why({ name: PIPELINE })));

  const over = new AbortController();
  context.defer(() => over.abort());
  const [left, right] = (['left', 'right'] as const).map(
    (task) => new Uploader(() => `${ground.agent().url}/drop/${PIPELINE}/${task}`, bodies[task], over.signal),
  );
  const done = await storm({
    seed,
    kills,
    faults: ground.faults,
    feed: () => [left, right].forEach((uploader) => uploader.sendAnother()),
    async progress() {
      const tasks = (await ground.agent().status()).pipelines[0].tasks;
      const published = Object.fromEntries(tasks.map((task) => [task.name, task.published]));
      if (published.join === left.sent && published.window >= left.sent - 2) return undefined;
      return Object.keys(owed).reduce((sum, task) => sum + published[task], 0);
    },
  });
  await within(settleMs, 'The uploads', () => Promise.all([left.finished(), right.finished()]));
  await ground.agent().control.drained({ name: PIPELINE }, AbortSignal.timeout(settleMs));

  const { published, values, ...found } = await audit(
    ground.agent(),
    {
      left: left.accepted,
      right: right.accepted,
    },
    ground.listings(),
  );
  const isClean = async () => (await ground.leftovers()).length === 0;
  // By default a warm worker stays for a minute.
  await until(isClean, { timeoutMs: 120_000, intervalMs: 500 }).catch(() => {});
  const leftOver = await ground.leftovers();

  const time = ({ createdAt }) => Date.parse(createdAt);
  const inFlightAt = (at: number) =>
    published.window.some((result, n) => time(published.left[n + 2]) <= at && at < time(result));
  const kinds = [...new Set(done.map(({ fault }) => fault))].toSorted();
  const figures = {
    seed,
    seconds: Math.round((Date.now() - began) / 1000),
    kills: done.length,
    ...Object.fromEntries(
      kinds.map((kind) => [`  ${kind}`, done.filter(({ fault }) => fault === kind).length]),
    ),
    '  with values on their way': done.filter(({ at }) => inFlightAt(at)).length,
    ...ground.figures(),
    uploads: left.accepted.length + right.accepted.length,
    '  repeated under their key': left.repeated + right.repeated,
    values,
    '  from the cache': published.cached.filter(({ run }) => run.cached).length,
    'files in the sink': ground.listings().at(-1).length,
    lost: found.lost.length,
    duplicated: found.duplicated.length,
    'out of order': found.outOfOrder.length,
    'wrong payload or parents': found.wrong.length,
    'left over': leftOver.length,
  };
  for (const [name, figure] of Object.entries(figures)) console.log(`${name.padEnd(28)}${figure}`);

  assert.equal({ ...found, leftOver }, { lost: [], duplicated: [], outOfOrder: [], wrong: [], leftOver: [] });
  assert.is(published.window.length, left.accepted.length - 2);
});

test.run();
