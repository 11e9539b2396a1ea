import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { admit, canCut, cut, isBlocked } from '../../../machines/pipeline/policy.ts';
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

/** Feeds the arrivals as a task does: the oldest one whose input is not blocked goes first. */
function play(rules, arrivals, slots = {}) {
  const waiting = [];
  const snapshots = [];
  let fresh = 0;
  const settle = () => {
    for (;;) {
      const next = waiting.findIndex((id) => !isBlocked(rules, slots, id[0]));
      if (canCut(rules, slots)) {
        const made = cut(rules, slots);
        snapshots.push(shown(made.inputs));
        fresh += made.fresh;
        slots = made.left;
      } else if (next >= 0) {
        const [id] = waiting.splice(next, 1);
        slots = admit(rules, slots, id[0], { id });
      } else return;
    }
  };
  settle();
  for (const id of arrivals) {
    waiting.push(id);
    settle();
  }
  const left = rules.inputs.flatMap(({ name }) => (slots[name] ?? []).map(({ value }) => value.id));
  return { snapshots, fresh, left: left.join(' ') };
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
  assert.not(canCut(rules, {}));
  assert.is(shown(cut(rules, admit(rules, {}, 'constructor', { id: 'x' })).inputs), 'x');
});

test.run();
