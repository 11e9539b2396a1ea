import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { setup } from 'xstate';
import { effect } from '../../machines/kit/effect.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { type Model, sends } from './harness/model.ts';

const test = suite('the model harness');

function coverLamp(lit: object, rules: Model['rules'] = {}): string {
  const machine = setup({ actors: { warm: effect<undefined>() } }).createMachine({
    id: 'lamp',
    initial: 'dark',
    states: { dark: { on: { press: 'lit' } }, lit: { on: { press: 'dark' }, ...lit } },
  });
  let report = '';
  const starts = [{ name: 'new', world: {} }];
  cover({ machine, starts, events: () => [sends('press')], rules }, (line) => (report = line));
  return report;
}

test('it reports the share of transitions covered', () =>
  assert.match(coverLamp({}), 'lamp: 2/2 transitions (100%)'));

test('a new transition that no path takes fails, by name', () => {
  assert.throws(() => coverLamp({ on: { press: 'dark', blow: 'dark' } }), /lamp\.lit: blow -> dark/);
  const shadowed = { on: { press: [{ guard: () => true, target: 'dark' }, { target: 'lit' }] } };
  assert.throws(() => coverLamp(shadowed), /lamp\.lit: press #2/);
});

test('a broken rule fails with the shortest path, and so does a rule that meets no step', () => {
  const staysDark = { 'it stays dark': { rest: (_, __, { snapshot }) => snapshot.matches('dark') } };
  assert.throws(() => coverLamp({}, staysDark), /Broken rule: it stays dark[^]*1\. press -> lit/);
  assert.throws(() => coverLamp({}, { idle: { 'call warm': () => true } }), /No step puts these rules/);
});

test('a wait with no deadline fails', () =>
  assert.throws(
    () => coverLamp({ invoke: { id: 'warm', src: 'warm', onDone: 'dark' } }),
    /no deadline:\s+lamp\.lit/,
  ));

test('every chart of the agent has a model, and the manual lists it', async () => {
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const filesIn = (folder: string) =>
    (readdirSync(join(root, folder), { recursive: true }) as string[])
      .filter((name) => name.endsWith('.ts'))
      .map((name) => join(root, folder, name));
  const textOf = (file: string) => readFileSync(file, 'utf8');
  const models = filesIn('test/models').map(textOf).join('\n');
  const manual = textOf(join(root, 'docs/model-tests.md'));
  const files = filesIn('machines').filter((file) => textOf(file).includes('createMachine('));
  assert.ok(files.length > 20);
  for (const file of files) {
    const [name, chart] = Object.entries<any>(await import(file)).find(([, each]) => each?.root) ?? [];
    assert.ok(new RegExp(`machine: ${name}\\b`).test(models), `the chart in ${file} has no model`);
    assert.ok(manual.includes(`\`${chart.id}\``), `docs/model-tests.md does not list ${chart.id}`);
  }
});

test.run();
