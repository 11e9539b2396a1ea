import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { describe } from '../../../inspector/charts/describe.ts';
import { decide } from '../../../machines/kit/decide.ts';
import { snapshotMachine } from '../../../machines/pipelines/snapshot/snapshot.machine.ts';
import { starting } from '../../../machines/pipelines/task/decide.ts';
import { checkedLedger, emptyLedger, withSnapshot } from '../../../machines/pipelines/task/ledger.ts';
import { taskMachine } from '../../../machines/pipelines/task/task.machine.ts';
import { planOf, settings } from '../../models/plans.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the shape of the source');

const root = fileURLToPath(new URL('../../..', import.meta.url));
const sources = new Map(
  ['machines', 'actors', 'adapters', 'assembly', 'inspector'].flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts'))
      .map((name) => [join(folder, name), readFileSync(join(root, folder, name), 'utf8')] as const),
  ),
);
const matchesIn = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map(([, found = '']) => found);

// The linter passes over imports of types.
test('no file imports itself through others', () => {
  const done = new Set<string>();
  const visit = (file: string, path: string[]): void => {
    assert.not.ok(path.includes(file), [...path, file].join(' > '));
    if (done.has(file)) return;
    for (const name of matchesIn(sources.get(file) ?? '', /from '(\.[^']+)'/g))
      visit(join(dirname(file), name), [...path, file]);
    done.add(file);
  };
  for (const file of sources.keys()) visit(file, []);
});

test('no exported type has the name of another', () => {
  const names = [...sources.values()].flatMap((text) =>
    matchesIn(text, /^export (?:interface|type|class) (\w+)/gm),
  );
  assert.ok(names.length > 300);
  assert.equal(
    names.filter((name, index) => names.indexOf(name) !== index),
    [],
  );
});

test("the snapshot's chart has at most 12 states", () => {
  const [, ...states] = describe(snapshotMachine).chart.states;
  assert.ok(states.length <= 12, states.map(({ key }) => key).join());
});

test("the reason that a decision gives is the one in its chart's table", () => {
  const ledger = withSnapshot(emptyLedger, { inputs: {}, fresh: 1 });
  const facts = {
    plan: planOf(),
    settings,
    ledger,
    feeds: {},
    now: 0,
    stopped: false,
    started: [],
    replacedBelow: 0,
  };
  assert.equal(decide(starting, { ...facts, saved: emptyLedger }), {
    action: 'wait',
    reason: 'waits until snapshot 1 is in its journal',
  });
  assert.is(decide(starting, { ...facts, saved: ledger }).action, 'start');
  const drawn = describe(taskMachine).chart.tables?.find(({ name }) => name === 'starting');
  assert.ok(drawn?.rows.some(({ reason }) => reason === 'waits until snapshot {next} is in its journal'));
});

test('a ledger that cannot be is refused', () => {
  const two = withSnapshot(withSnapshot(emptyLedger, { inputs: {}, fresh: 1 }), { inputs: {}, fresh: 1 });
  assert.is(checkedLedger(two), two);
  for (const change of [
    { open: two.open.toReversed() },
    { lastSnapshot: 1 },
    { cursors: { link: null as any } },
  ])
    assert.throws(() => checkedLedger({ ...two, ...change }), /broken invariant/);
});

test.run();
