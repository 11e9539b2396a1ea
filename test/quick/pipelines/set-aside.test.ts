import assert from 'node:assert/strict';
import { decideEach, discardAll, retryAll } from '../../../actors/control/pipelines/set-aside.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { collect, range, readAll } from '../../contracts/links-samples.ts';
import { drop, step } from '../../support/collecting.ts';
import { keptData, NEVER } from '../../support/kept.ts';
import { suite } from '../../support/suite.ts';

const test = suite('many snapshots that were set aside');

async function withFailures(count: number, fieldsOf = (_: number) => ({})) {
  const kept = await keptData([drop('in'), step('work', { in: 'in' })]);
  const { key, setAside, inbox } = kept.task('work');
  const ids = range(1, count).map((n) => `${key}-${n}`);
  const fail = (id: string, fields = {}) =>
    setAside.put(id, { id, pipeline: 'p', task: 'work', inputs: { in: [] }, ...fields } as any);
  for (const [index, id] of ids.entries()) await fail(id, fieldsOf(index));
  return {
    ...kept,
    ids,
    fail,
    left: async () => (await collect(setAside.all())).map(({ id }) => id),
    retried: async () => (await readAll(inbox)).map(({ entry }: any) => entry.retryOf),
  };
}

test('are retried or discarded with one deletion for each group', async () => {
  const ways = {
    retryAll: ({ front }) => retryAll(front, 'p', NEVER),
    discardAll: ({ front }) => discardAll(front, 'p', NEVER),
    retry: ({ front, ids }) => collect(decideEach(front, 'retry', ids, NEVER)),
    discard: ({ front, ids }) => collect(decideEach(front, 'discard', ids, NEVER)),
  };
  for (const [way, decide] of Object.entries(ways)) {
    const kept = await withFailures(1000);
    const { count } = await kept.costOf(() => decide(kept));
    assert.equal(count('shelf.delete'), 4, way);
    assert.equal(count('shelf.get'), way.endsWith('All') ? 0 : 1000, way);
    assert.ok(count('taskOf') <= 1 && kept.notices.length <= 4, way);
    assert.deepEqual(await kept.left(), [], way);
    assert.deepEqual(await kept.retried(), way.startsWith('retry') ? kept.ids : [], way);
  }
});

test('are each retried once, wherever an outage cuts in', async () => {
  for (const [call, nth] of [
    ['inbox.add', 1],
    ['inbox.add', 300],
    ['shelf.delete', 1],
    ['shelf.delete', 3],
  ] as const) {
    const { front, faults, ids, left, retried } = await withFailures(600);
    let calls = 0;
    faults.before = (name) => {
      if (name === call && ++calls === nth) throw new Unavailable('NATS is down');
    };
    await assert.rejects(retryAll(front, 'p', NEVER), Unavailable);
    assert.deepEqual(new Set([...(await retried()), ...(await left())]), new Set(ids));
    await retryAll(front, 'p', NEVER);
    assert.deepEqual([(await retried()).sort(), await left()], [ids.toSorted(), []]);
  }
});

test('leave what is partial, and what fails meanwhile', async () => {
  const { front, faults, fail, ids, left } = await withFailures(300, (n) => ({ partial: n === 7 }));
  faults.before = (call) => {
    if (call !== 'shelf.all') return;
    faults.before = () => {};
    void fail('later');
  };
  assert.equal(await retryAll(front, 'p', NEVER), 299);
  assert.deepEqual(await left(), [ids[7], 'later']);
});

test('go on past an id that is refused', async () => {
  const { front, faults, ids, left } = await withFailures(3);
  let adds = 0;
  faults.before = (call) => {
    if (call === 'inbox.add' && ++adds === 2) throw new Refused('too large');
  };
  const decided = await collect(
    decideEach(front, 'retry', ['nonsense', ...ids, ids[0], `${ids[0]}9`], NEVER),
  );
  assert.deepEqual(
    decided.map(({ id, refusal }) => [id, refusal?.slice(0, 11)]),
    [
      ['nonsense', 'no snapshot'],
      [ids[0], undefined],
      [ids[2], undefined],
      [ids[1], 'too large'],
      [`${ids[0]}9`, 'no snapshot'],
    ],
  );
  assert.deepEqual(await left(), [ids[1]]);
});

test.run();
