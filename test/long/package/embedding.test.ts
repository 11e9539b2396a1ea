import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { processRuntime } from '../../../adapters/runtimes/process/index.ts';
import * as api from '../../../index.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { collect, failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('embedding', { needs: ['nats'] });

async function embed(context, options: api.AgentOptions, manifest) {
  const agent = await api.startAgent({ stateDir: tempDir(context), ...options });
  context.defer(() => agent.stop({ removeWorkloads: true }));
  const { control } = agent;
  const applied = await control.apply({
    files: [{ file: 'p.json', bytes: Buffer.from(JSON.stringify(manifest)) }],
  });
  const results = async (task) => {
    const values = await collect(control.values({ of: { pipeline: 'p', task, output: 'out' } }));
    return Promise.all(values.map(async ({ id, name }) => [name, await text(control.read({ id }))]));
  };
  return { control, applied, results };
}

const own = (name, type, from?, fields = {}) => ({
  name,
  type,
  inputs: from && [{ name: 'in', from }],
  outputs: [{ name: 'out' }],
  ...fields,
});

test('the manual names every export, and there are no others', () => {
  assert.equal(Object.keys(api).sort(), ['NotFound', 'Refused', 'Unavailable', 'startAgent']);
  const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
  const lists = [...read('index.ts').matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(([, names]) =>
    names.split(','),
  );
  const names = lists.flatMap((entry) => entry.match(/\w+(?=\s*$)/) ?? []);
  assert.ok(names.includes('Runtime'));
  assert.equal(
    names.filter((name) => !read('docs/embedding.md').includes(`\`${name}\``)),
    [],
  );
});

test("a source and a step of one's own run, and a failed attempt publishes nothing", async (context) => {
  let attempts = 0;
  async function* long() {
    for (let count = 0; count < 3; count++) yield Buffer.alloc(1000, 'x');
  }
  const taskTypes: Record<string, api.TaskType> = {
    Greeter: {
      kind: 'source',
      async run({ options, publish, signal }) {
        for (const repeat of [1, 2])
          await publish(`${options.word} ${repeat}`, { name: 'hi.txt', key: 'once' });
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
      },
    },
    Shout: {
      kind: 'step',
      async run({ inputs, emit }) {
        const [value] = inputs.in;
        void emit(long());
        await emit((await text(value.read())).toUpperCase(), { name: value.name });
        if (++attempts === 1) throw new Error('not yet');
      },
    },
  };
  const tasks = [
    own('greet', 'Greeter', undefined, { options: { word: 'hello' } }),
    own('shout', 'Shout', 'greet'),
  ];
  const { control, results } = await embed(context, { runtime: 'process', taskTypes }, pipeline('p', tasks));
  await until(async () => (await results('shout')).length > 0);
  await control.drained({ name: 'p' });
  assert.equal(await results('shout'), [
    ['hi.txt', 'x'.repeat(3000)],
    ['hi.txt', 'HELLO 1'],
  ]);
  assert.is(attempts, 2);
});

test('a misspelt type is refused with a hint, and so is one that hides a built-in or is no type', async (context) => {
  const Shout: api.TaskType = { kind: 'step', run: async () => {} };
  const manifest = pipeline('p', [fileDrop(), own('t', 'Shuot', 'drop')]);
  const { applied } = await embed(context, { runtime: 'process', taskTypes: { Shout } }, manifest);
  assert.match(applied.problems[0].message, 'did you mean "Shout"');
  const start = (options) => failureOf(api.startAgent({ stateDir: tempDir(context), ...options }));
  assert.match((await start({ taskTypes: { REST: Shout } })).message, 'REST is built in');
  assert.match((await start({ taskTypes: { Mine: () => {} } })).message, 'Mine needs a "kind"');
  assert.match((await start({ runtime: 'podman' })).message, /runtime.*podman/);
});

test("executors run on a runtime of one's own, which the agent closes", async (context) => {
  const inner = processRuntime({ folder: tempDir(context) });
  const calls = new Set<string>();
  const runtime = new Proxy(inner, {
    get: (target, key: string) =>
      typeof target[key] === 'function' ? (...args) => (calls.add(key), target[key](...args)) : target[key],
  });
  context.defer(() => assert.ok(calls.has('close')));
  const { control, results } = await embed(
    context,
    { runtime },
    pipeline('p', [fileDrop(), shell('t', 'drop', `cp ${IN} ${OUT}`)]),
  );
  await control.push({ to: { pipeline: 'p', task: 'drop', output: 'out' }, bytes: [Buffer.from('a')] });
  await control.drained({ name: 'p' });
  assert.equal([(await results('t'))[0][1], calls.has('create')], ['a', true]);
});

test.run();
