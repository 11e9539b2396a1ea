import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { inSlot } from '../../../machines/pipelines/policies/slots.ts';
import { defaultPipelineSettings } from '../../../machines/pipelines/settings.ts';
import { collect } from '../../../machines/pipelines/task/collect.ts';
import { emptyLedger } from '../../../machines/pipelines/task/ledger.ts';
import { suite } from '../../support/suite.ts';
import { workedExamples } from '../../support/worked-examples.ts';

const test = suite('snapshot policies');

function rulesOf(snapshotPolicy, inputs) {
  const specs = Object.entries(inputs).map(([name, { min = 1, max = min, slide = 1, mergeInto }]) => ({
    name,
    typeRef: 'file',
    min,
    max,
    slide,
    mergeInto,
  }));
  return { snapshotPolicy, inputs: specs };
}

const slotted = (...ids) => ids.map((id) => ({ value: { id }, fresh: true }));
const shown = (inputs) =>
  Object.values(inputs)
    .map((values) => values.map(({ id }) => id).join(' '))
    .join('; ');

/** Hands the arrivals, one at a time, to the code with which a task collects. An id begins with its input's name. */
function play(rules, arrivals, slots = {}, inputOf = (id) => id[0]) {
  const plan = {
    mode: 'step',
    spec: { ...rules, concurrency: Infinity },
    incoming: rules.inputs.map(({ name }) => ({ key: name, to: { input: name } })),
  };
  const waiting = new Map(rules.inputs.map(({ name }) => [name, []]));
  let ledger = { ...emptyLedger, slots };
  const settle = () => {
    for (let before; before !== ledger; ) {
      before = ledger;
      const feeds = Object.fromEntries(
        [...waiting].map(([name, arrivals]) => [name, { arrivals, caughtUp: true }]),
      );
      const collected = collect({ plan, settings: defaultPipelineSettings, now: 0, ledger, feeds });
      for (const name of waiting.keys()) waiting.set(name, collected.feeds[name].arrivals);
      ledger = collected.ledger;
    }
  };
  settle();
  for (const [position, id] of arrivals.entries()) {
    waiting.get(inputOf(id)).push({ position, value: { id, createdAt: String(position).padStart(3) } });
    settle();
  }
  return {
    snapshots: ledger.open.map(({ inputs }) => shown(inputs)),
    fresh: ledger.open.reduce((sum, { fresh }) => sum + fresh, 0),
    left: rules.inputs
      .flatMap(({ name }) => inSlot(ledger.slots, name).map(({ value }) => value.id))
      .join(' '),
  };
}

for (const [index, { policy, inputs, arrivals, snapshots, left }] of workedExamples.entries()) {
  test(`example ${index + 1}: ${policy} over ${arrivals}`, () => {
    const played = play(rulesOf(policy, inputs), arrivals.split(' '));
    assert.equal(played.snapshots, snapshots);
    assert.is(played.left, left);
  });
}

/** Knows no slots and no blocking: it keeps every value, and where each input's next snapshot starts. */
function model({ snapshotPolicy, inputs }, arrivals) {
  const lanes = inputs
    .filter(({ mergeInto }) => !mergeInto)
    .map((input) => ({ ...input, all: [], start: 0 }));
  const snapshots = [];
  for (const id of arrivals) {
    const target = inputs.find(({ name }) => name === id[0]).mergeInto ?? id[0];
    lanes.find(({ name }) => name === target).all.push(id);
    if (!lanes.every(({ all, start, min }) => all.length - start >= min)) continue;
    const taken = lanes.map((lane) => {
      if (snapshotPolicy === 'SwapNew4Old') return lane.all.slice(-1);
      const values = lane.all.slice(lane.start, lane.start + lane.max);
      lane.start += snapshotPolicy === 'AllNew' ? values.length : lane.slide;
      return values;
    });
    snapshots.push(taken.map((values) => values.join(' ')).join('; '));
  }
  return snapshots;
}

const upTo = (max) => fc.integer({ min: 1, max });
const limits = {
  AllNew: fc.tuple(upTo(3), upTo(3)).map(([min, more]) => ({ min, max: min + more - 1 })),
  SlidingWindow: fc.tuple(upTo(4), upTo(4)).map(([a, b]) => ({ min: Math.max(a, b), slide: Math.min(a, b) })),
  SwapNew4Old: fc.constant({}),
};
const cases = fc.constantFrom(...Object.keys(limits)).chain((policy) =>
  fc
    .tuple(
      fc.array(limits[policy], { minLength: 1, maxLength: 3 }),
      fc.boolean(),
      fc.array(fc.nat(), { maxLength: 60, size: 'max' }),
    )
    .map(([slots, merged, picks]) => {
      const inputs = Object.fromEntries(slots.map((slot, index) => ['abc'[index], slot]));
      if (merged) inputs.m = { mergeInto: 'a' };
      const names = Object.keys(inputs);
      return {
        rules: rulesOf(policy, inputs),
        arrivals: picks.map((pick, index) => `${names[pick % names.length]}${index}`),
      };
    }),
);

test('any policy, limits and arrivals give the snapshots of a plain model', () => {
  const property = fc.property(cases, ({ rules, arrivals }) => {
    const { snapshots, fresh } = play(rules, arrivals);
    assert.equal(snapshots, model(rules, arrivals));
    assert.is(fresh, new Set(snapshots.join(' ').match(/\w+/g)).size, 'each value is fresh in one snapshot');
  });
  fc.assert(property, { seed: 20_190_529, numRuns: 2000 });
});

test('a slot that a changed spec makes too full loses nothing', () => {
  const slots = { a: slotted('a1', 'a2', 'a3') };
  assert.equal(play(rulesOf('AllNew', { a: {} }), ['a4'], slots).snapshots, ['a1', 'a2', 'a3', 'a4']);
  assert.equal(play(rulesOf('SwapNew4Old', { a: {} }), ['a4'], slots).snapshots, ['a1', 'a2', 'a3', 'a4']);
  assert.equal(play(rulesOf('SlidingWindow', { a: { min: 2 } }), ['a4'], slots).snapshots, [
    'a1 a2',
    'a2 a3',
    'a3 a4',
  ]);
});

test('an input may be called constructor', () => {
  const rules = rulesOf('AllNew', { constructor: {} });
  assert.equal(play(rules, ['x'], {}, () => 'constructor').snapshots, ['x']);
});

test.run();
