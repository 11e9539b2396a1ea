import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { changesBetween, rowsUnder, withChange } from '../../../machines/pipelines/policies/held/rows.ts';
import { heldCount } from '../../../machines/pipelines/policies/held/held.ts';
import { Collector, drop, lastPlan, splitter, step } from '../../support/collecting.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the policies that group, against plain models');

const RUNS = { seed: 20_261_230, numRuns: 150 };
const upTo = (max) => fc.integer({ min: 1, max });
// Keys that would collide if they were joined carelessly.
const keys = fc.constantFrom('A', 'B', 'A\n', '', '","', undefined);
const events = fc.array(
  fc.record({
    input: fc.constantFrom('a', 'b'),
    key: keys,
    second: fc.integer({ min: -20, max: 60 }),
    pauseMs: fc.constantFrom(0, 0, 0, 400, 1000),
    afterwards: fc.constantFrom('', '', '', 'save', 'save', 'restart'),
  }),
  { maxLength: 50, size: 'max' },
);

const plans = new Map();
async function planWith(inputs, fields) {
  const key = JSON.stringify([inputs, fields]);
  if (!plans.has(key)) plans.set(key, await lastPlan([drop('a'), drop('b'), step('work', inputs, fields)]));
  return plans.get(key);
}

/** Plays the events to the real policy and to a model, which has `tick(now)`, `take(event, now)`, `cuts` and `held()`. */
async function agree(plan, played, model) {
  const task = new Collector(plan);
  for (const [index, event] of played.entries()) {
    const input = plan.incoming.length > 1 ? event.input : 'a';
    const id = `${input}${index}`;
    task.pass(event.pauseMs);
    model.tick?.(task.now);
    const time = new Date(event.second * 1000).toISOString();
    task.arrive([
      input,
      { id, time, keys: event.key === undefined ? {} : { k: event.key }, descent: event.descent },
    ]);
    model.take({ ...event, input, id }, task.now);
    if (event.afterwards) await task[event.afterwards]();
    assert.equal(task.cuts.toSorted(), model.cuts.toSorted());
  }
  assert.is(heldCount(task.ledger.held), model.held());
}

const holds = (...parts) => fc.assert(fc.asyncProperty(...parts), RUNS);
const ids = (values) => values.map(({ id }) => id).join(' ');

/** Values by key, with the time at which each came. */
function lanes() {
  const all = new Map();
  return {
    all,
    of: (key) => all.get(key) ?? all.set(key, []).get(key),
    count: () => [...all.values()].flat().length,
  };
}

test('batch', () =>
  holds(upTo(5), events, async (max, played) => {
    const [cuts, open] = [[], []];
    await agree(await planWith({ a: 'a' }, { batch: { max, wait: '1s' } }), played, {
      cuts,
      tick: (now) => open[0]?.now + 1000 <= now && cuts.push(ids(open.splice(0))),
      take: ({ id }, now) => open.push({ id, now }) === max && cuts.push(ids(open.splice(0))),
      held: () => open.length,
    });
  }));

test('group by size, with a wait', () =>
  holds(upTo(4), events, async (size, played) => {
    const [cuts, open] = [[], lanes()];
    await agree(await planWith({ a: 'a' }, { group: { by: 'k', size, wait: '2s' } }), played, {
      cuts,
      tick: (now) =>
        open.all.forEach((lane) => lane[0]?.now + 2000 <= now && cuts.push(`!${ids(lane.splice(0))}`)),
      take({ id, key }, now) {
        if (key === undefined) cuts.push(`!${id}`);
        else if (open.of(key).push({ id, now }) === size) cuts.push(ids(open.of(key).splice(0)));
      },
      held: open.count,
    });
  }));

test('group by quiet', () =>
  holds(events, async (played) => {
    const [cuts, open] = [[], lanes()];
    await agree(await planWith({ a: 'a' }, { group: { by: 'k', quiet: '1s' } }), played, {
      cuts,
      tick: (now) =>
        open.all.forEach((lane) => lane.at(-1)?.now + 1000 <= now && cuts.push(ids(lane.splice(0)))),
      take: ({ id, key }, now) => (key === undefined ? cuts.push(`!${id}`) : open.of(key).push({ id, now })),
      held: open.count,
    });
  }));

function joinModel(waitMs) {
  const [cuts, open] = [[], lanes()];
  return {
    cuts,
    tick(now) {
      for (const lane of open.all.values())
        while (lane[0]?.now + waitMs <= now) cuts.push(`!${lane.shift().id}`);
    },
    take({ id, key, input }, now) {
      if (key === undefined) return cuts.push(`!${id}`);
      const lane = open.of(key);
      if ((lane[0]?.input ?? input) === input) lane.push({ id, input, now });
      else cuts.push([id, lane.shift().id].sort().join('; '));
    },
    held: open.count,
  };
}

test('join', () =>
  holds(events, async (played) =>
    agree(await planWith({ a: 'a', b: 'b' }, { join: { by: 'k', wait: '2s' } }), played, joinModel(2000)),
  ));

test('branches that meet again', async () => {
  const plan = await lastPlan([drop('in'), step('x', { in: 'in' }), step('meet', { a: 'x', b: 'in' })]);
  await holds(events, (played) => {
    const marked = played.map(({ key, second, ...event }) => {
      const descent = key === undefined ? undefined : { 'in/out': { id: `v${second % 5}`, path: [] } };
      return { ...event, second, descent, key: descent?.['in/out'].id ?? 'pushed' };
    });
    return agree(plan, marked, joinModel(Infinity));
  });
});

test('keep: latest', () =>
  holds(events, async (played) => {
    const [cuts, open] = [[], []];
    let latest = '';
    await agree(await planWith({ a: 'a', b: { from: 'b', keep: 'latest' } }, {}), played, {
      cuts,
      take({ id, input }) {
        if (input === 'b') latest = id;
        else open.push(id);
        if (latest) cuts.push(...open.splice(0).map((each) => [each, latest].join('; ')));
      },
      held: () => 0,
    });
  }));

test('window', () =>
  holds(fc.constantFrom(10, 5, 4), fc.constantFrom(0, 7), events, async (slide, grace, played) => {
    const cuts = [];
    const open = new Set();
    const through = new Map();
    const lastCame = new Map();
    let latest = -Infinity;
    const close = (each) => {
      cuts.push(ids(each.values.toSorted((x, y) => x.second - y.second)));
      through.set(each.key, Math.max(through.get(each.key), each.end));
      open.delete(each);
    };
    const window = { by: 'k', size: '10s', slide: `${slide}s`, grace: `${grace}s`, idle: '2s' };
    await agree(await planWith({ a: 'a' }, { window }), played, {
      cuts,
      tick: (now) => open.forEach((each) => lastCame.get(each.key) + 2000 <= now && close(each)),
      take({ id, key, second }, now) {
        const starts = Array.from({ length: 41 }, (_, n) => (n - 20) * slide);
        const ends = starts
          .filter((start) => start <= second && second < start + 10)
          .map((start) => start + 10);
        const ours = key === undefined ? [] : ends.filter((end) => end > (through.get(key) ?? -Infinity));
        if (ours.length === 0) return cuts.push(`!${id}`);
        for (const end of ours) {
          const found = [...open].find((each) => each.key === key && each.end === end);
          if (found) found.values.push({ id, second });
          else open.add({ key, end, isBehind: end + grace <= latest, values: [{ id, second }] });
        }
        latest = Math.max(latest, second);
        lastCame.set(key, now);
        through.set(key, Math.max(through.get(key) ?? -Infinity, second - grace));
        for (const each of open)
          if (each.end + grace <= second && (each.key === key || !each.isBehind)) close(each);
      },
      held: () => [...open].flatMap(({ values }) => values).length,
    });
  }));

/** A snapshot's descendants: a value, a step that gave none, a discarded one, or a step that gave several. */
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('value', 'value', 'value', 'value', 'none', 'discarded'),
    fc.array(tie('tree'), { minLength: 2, maxLength: 5 }),
  ),
}));

const leavesOf = (node, path = []) =>
  Array.isArray(node)
    ? node.flatMap((child, index) => leavesOf(child, [...path, [index, node.length]]))
    : [{ kind: node, path }];

test('gather', async () => {
  const plan = await lastPlan([
    drop('in'),
    splitter('split', 'in'),
    step('all', { a: 'split' }, { gather: 'split' }),
  ]);
  await holds(
    fc.array(tree, { minLength: 1, maxLength: 3 }),
    fc.infiniteStream(fc.nat()),
    async (files, draws) => {
      const leaves = files.flatMap((file, number) =>
        leavesOf(file).map((leaf, index) => ({ ...leaf, file: `f${number}`, id: `f${number}.${index}` })),
      );
      const task = new Collector(plan);
      const cuts = [];
      for (const left = [...leaves]; left.length > 0; ) {
        const draw = draws.next().value;
        const [{ kind, path, file, id }] = left.splice(draw % left.length, 1);
        const descent = { split: { id: file, path } };
        if (kind === 'value') task.arrive(['a', { id, descent }]);
        else
          task.request({
            kind: 'absent',
            input: 'a',
            absent: { descent, discarded: kind === 'discarded' || undefined },
          });
        if (draw % 7 === 0) await task.restart();
        const own = leaves.filter((leaf) => leaf.file === file);
        const values = own.filter((leaf) => leaf.kind === 'value');
        const mark = values.length === 0 ? '-' : own.some((leaf) => leaf.kind === 'discarded') ? '?' : '';
        if (!left.some((leaf) => leaf.file === file)) cuts.push(mark + ids(values));
        assert.equal(task.cuts, cuts);
      }
      assert.is(task.ledger.held.rows, undefined);
    },
  );
});

test('rows are a sorted map, and the changes between two versions make one into the other', () => {
  const changes = fc.array(
    fc.tuple(
      fc.string({ unit: fc.constantFrom('a', 'b', 'é'), maxLength: 4 }),
      fc.option(fc.nat(3), { nil: undefined }),
    ),
    { maxLength: 80, size: 'max' },
  );
  const listed = (rows) => [...rowsUnder(rows, '')];
  fc.assert(
    fc.property(changes, changes, (first, second) => {
      const before = first.reduce(withChange, undefined);
      const after = second.reduce(withChange, before);
      const plain = [...new Map([...first, ...second])]
        .filter(([, value]) => value !== undefined)
        .sort(([a], [b]) => (a < b ? -1 : 1));
      assert.equal(listed(after), plain);
      const found = [...changesBetween(before, after)];
      assert.equal(listed(found.reduce(withChange, before)), plain);
      assert.ok(found.length <= second.length);
    }),
    RUNS,
  );
});

test.run();
