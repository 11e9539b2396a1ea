import assert from 'node:assert/strict';
import { lineageOf } from '../../../actors/control/pipelines/lineage.ts';
import { valuesOf } from '../../../actors/control/pipelines/values.ts';
import { neededUris } from '../../../actors/pipelines/retention/references.ts';
import { trimPipeline } from '../../../actors/pipelines/retention/retention.effects.ts';
import { writeParents } from '../../../actors/pipelines/task/pages.ts';
import { NotFound, Unavailable } from '../../../machines/kit/errors.ts';
import { Damaged } from '../../../machines/pipelines/values/extent.ts';
import { sieveOf, hashOf } from '../../../machines/pipelines/values/sieve.ts';
import { collect, range } from '../../contracts/links-samples.ts';
import { drop, step } from '../../support/collecting.ts';
import { keptData, NEVER } from '../../support/kept.ts';
import { suite } from '../../support/suite.ts';

const test = suite('summaries of what is kept');
const GRACE_MS = 1000;
const uriOf = (text: string | number) => `koalja-file://troupe/${text}`;

async function history(segmentValues: number, retention = {}) {
  const tasks = [drop('in'), step('work', { in: 'in' })];
  const kept = await keptData(tasks, { segmentValues, sweepGraceMs: GRACE_MS }, retention);
  const stored = (task: string) => kept.nats.pipelines.get('p').tasks.get(task);
  const idOf = (task: string, origin: string) => `${kept.log(task).key}-${origin}`;
  let made = 0;
  const add = (task: string, origin: string, fields = {}) =>
    kept.log(task).append([
      {
        id: idOf(task, origin),
        pipeline: 'p',
        task,
        output: 'out',
        uri: uriOf(++made),
        size: 488,
        createdAt: new Date(made).toISOString(),
        inputs: {},
        ...fields,
      },
    ]);
  const needed = async () => new Set(await collect(neededUris(kept.stage, () => [], NEVER)));
  const entries = (task: string) => stored(task).outputs.get('out').entries;
  return {
    ...kept,
    idOf,
    add,
    entries,
    needed,
    summaries: (task: string) => stored(task).summaries,
    named: () =>
      new Set(
        [...entries('in'), ...entries('work')].flatMap(({ uri, parents = [] }) => [
          uri,
          ...parents.map((page) => page.uri),
        ]),
      ),
    async oneToOne(count: number) {
      for (const n of range(1, count)) {
        await add('in', `i${n}`, { name: `run/${n}.txt`, keys: { n: `${n}`, all: 'yes' } });
        await add('work', `s${n}`, { inputs: { in: [idOf('in', `i${n}`)] } });
      }
    },
    async confirm() {
      await needed();
      kept.clock.now += GRACE_MS;
      await needed();
    },
    async relatives(id: string, direction: 'forwards' | 'backwards') {
      return (await collect(lineageOf(kept.front, id, direction, NEVER))).map(({ value }) => value.id);
    },
    /** Makes one position unreadable. */
    damage(task: string, position: number) {
      const log = kept.log(task);
      const { read } = log;
      log.read = async (after, limit, signal) => {
        const batch = await read(after, limit, signal);
        if (batch[0]?.position === position)
          throw new Damaged('damaged', { first: position, last: position });
        return batch.filter((each) => each.position < position || after >= position);
      };
      return () => Object.assign(log, { read });
    },
  };
}

test('a sweep reads the open and the half-trimmed segment, and one value of each other', async () => {
  const kept = await history(100);
  await kept.oneToOne(1010);
  await kept.confirm();
  await kept.log('in').trim(280);
  const { valuesRead, count } = await kept.costOf(async () =>
    assert.deepEqual(await kept.needed(), kept.named()),
  );
  assert.deepEqual([valuesRead, count('summaries.put')], [20 + 7 + 10 + (10 + 10), 0]);
  assert.deepEqual([kept.summaries('in').size, kept.summaries('work').size], [14, 20]);
});

test('lineage reads only the segments that can hold a child, and searches once for parents in a row', async () => {
  const kept = await history(100);
  await kept.oneToOne(1010);
  const parents = range(1, 1000).map((n) => kept.idOf('in', `i${n}`));
  await kept.add('work', 's2000', { parents: await writeParents(kept.files, { in: parents }) });
  await kept.needed();
  const forwards = await kept.costOf(async () =>
    assert.deepEqual(
      await kept.relatives(parents[549], 'forwards'),
      ['s550', 's2000'].map((origin) => kept.idOf('work', origin)),
    ),
  );
  assert.equal(forwards.valuesRead, 10 + 100 + 11);
  await kept.log('in').trim(400);
  const backwards = await kept.costOf(async () =>
    assert.deepEqual(await kept.relatives(kept.idOf('work', 's2000'), 'backwards'), parents.slice(400)),
  );
  assert.deepEqual([backwards.count('value'), backwards.count('output.read')], [2, 4]);
});

test('a search by name or key reads only the segments that can hold it', async () => {
  const kept = await history(100);
  await kept.oneToOne(1010);
  await kept.needed();
  for (const sought of [{ name: '550.txt' }, { keys: { n: '550', all: 'yes' } }]) {
    const { valuesRead } = await kept.costOf(async () => {
      const found = await collect(valuesOf(kept.front, { pipeline: 'p', task: 'in' }, { sought }, NEVER));
      assert.ok(found.some(({ name }) => name === 'run/550.txt'));
    });
    assert.equal(valuesRead, 10 + 100 + 10);
  }
});

test('a sieve is made as the stored ones were', () => {
  assert.equal(sieveOf(new Set(['/a.txt', 'run=北'].map(hashOf))), '05H7h');
});

test('a size rule reads what it trims, and not what it keeps', async () => {
  const kept = await history(100, { results: { maxBytes: 1000 * 1000 } });
  await kept.oneToOne(1010);
  await kept.needed();
  const trim = () => trimPipeline(kept.stage, kept.store, false, NEVER);
  assert.equal((await kept.costOf(trim)).valuesRead, 10 + 10 + 256);
  assert.equal(kept.entries('work').length, 1000);
  assert.equal((await kept.costOf(trim)).valuesRead, 90 + 9 + 10);
  assert.equal(kept.entries('work').length, 1000);
});

test('a size rule takes no sound value in place of a damaged one', async () => {
  const kept = await history(10, { results: { maxBytes: 25 * 1000 } });
  await kept.oneToOne(30);
  await kept.needed();
  kept.damage('work', 2);
  await trimPipeline(kept.stage, kept.store, false, NEVER);
  assert.equal(kept.entries('work').length, 25);
});

test('a summary is not believed once its log has lost values and got others', async () => {
  const losses = {
    'it ends in another value': [true, ({ entries }) => (entries('in')[9].uri = uriOf('last'))],
    'it ends in the same, soon after': [false, () => {}],
    'it ends in the same, after a known cut': [
      true,
      ({ stage }, task) => {
        const { find } = stage.links;
        stage.links.find = async (name) => {
          const store = await find(name);
          store.tasks.get(task).unflushed = { cuts: 1 };
          return store;
        };
      },
    ],
  } as const;
  for (const [loss, [isConfirmed, change]] of Object.entries(losses)) {
    const kept = await history(10);
    await kept.oneToOne(12);
    await (isConfirmed ? kept.confirm() : kept.needed());
    kept.entries('in')[8].uri = uriOf('other');
    change(kept, 'in');
    kept.clock.now += GRACE_MS;
    assert.deepEqual(await kept.needed(), kept.named(), loss);
    // What it says now has yet to be confirmed.
    kept.entries('in')[7].uri = uriOf('another');
    assert.deepEqual(await kept.needed(), kept.named(), loss);
  }
});

test('no summary is stored of a segment that could not be read whole', async () => {
  const kept = await history(10);
  await kept.oneToOne(10);
  const mend = kept.damage('in', 4);
  kept.stage.links.find = async () => kept.store;
  await kept.confirm();
  assert.match(kept.notices[0].message, /damaged/);
  mend();
  assert.deepEqual(await kept.needed(), kept.named());
});

test('a sweep goes on where no summary can be stored, and tries once for each log', async () => {
  const kept = await history(10);
  await kept.oneToOne(50);
  let tries = 0;
  kept.faults.before = (call) => {
    if (call === 'summaries.put' && ++tries) throw new Unavailable('the disk is full');
  };
  assert.deepEqual([await kept.needed(), tries], [kept.named(), 2]);
});

test('a summary or a list of parents that cannot be read costs no payload', async () => {
  const kept = await history(2);
  await kept.oneToOne(3);
  await kept.add('work', 's4', { parents: [{ uri: uriOf('lost'), count: 1 }] });
  kept.faults.before = (call) => {
    if (call === 'summaries.get') throw new NotFound('the stream is gone');
  };
  assert.deepEqual([await kept.needed(), kept.notices], [kept.named(), []]);
});

test('sweeps and lineage agree with a reading of everything, whatever is added, trimmed or lost', async () => {
  for (let seed = 1; seed <= 25; seed++) {
    let state = seed;
    const upTo = (most: number) => (state = (state * 48_271) % 2_147_483_647) % most;
    const kept = await history(1 + upTo(6));
    const parentsOf = new Map<string, string[]>();
    const sources: string[] = [];
    for (let round = 1; round <= 50; round++) {
      const origins = upTo(3) ? [`i${round}`] : range(0, upTo(25)).map((n) => `s${round}${n ? `n${n}` : ''}`);
      for (const origin of origins) {
        await kept.add('in', origin, upTo(4) ? {} : { uri: uriOf('shared') });
        sources.push(kept.idOf('in', origin));
      }
      const parents = [
        ...new Set(range(0, upTo(4)).map(() => sources.at(-1 - upTo(upTo(5) ? 1 : sources.length)))),
      ];
      const inputs = { in: parents };
      const fields = upTo(4) ? { inputs } : { parents: await writeParents(kept.files, inputs) };
      for (const origin of [`s${round}`, `s${round}n1`].slice(0, upTo(3))) {
        await kept.add('work', origin, fields);
        parentsOf.set(kept.idOf('work', origin), parents);
      }
      const task = upTo(2) ? 'in' : 'work';
      if (upTo(8) === 0) await kept.log(task).trim(upTo(round));
      if (upTo(5) === 0) kept.summaries(task).delete([...kept.summaries(task).keys()][upTo(6)]);
      kept.clock.now += upTo(GRACE_MS);
      const [inputIds, resultIds] = ['in', 'work'].map((name) => kept.entries(name).map(({ id }) => id));
      const where = `seed ${seed}, round ${round}`;
      if (upTo(3) === 0) assert.deepEqual(await kept.needed(), kept.named(), where);
      if (inputIds.length === 0 || resultIds.length === 0) continue;
      const [input, result] = [inputIds, resultIds].map((ids) => ids[upTo(ids.length)]);
      assert.deepEqual(
        [await kept.relatives(input, 'forwards'), await kept.relatives(result, 'backwards')],
        [
          resultIds.filter((id) => parentsOf.get(id).includes(input)),
          parentsOf.get(result).filter((id) => inputIds.includes(id)),
        ],
        where,
      );
    }
  }
});

test.run();
