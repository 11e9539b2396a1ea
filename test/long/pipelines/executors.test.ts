import * as assert from 'uvu/assert';
import { executorContract, manifest, results, send, step } from '../../contracts/executors.ts';
import type { TestAgent } from '../../support/agent.ts';
import { startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('executors on the host', { needs: ['nats'], timeoutMs: 120_000 });
let agent: TestAgent;

test.before(async (context) => {
  agent = await startPipelineAgent(context);
});

executorContract(test, () => agent);

test('a #! line chooses bash, and thousands of files come in the order of their names', async () => {
  const script = '#!/usr/bin/env bash\r\nfor n in {2000..0001}; do echo $n > "$out/$n"; done\r\n';
  await agent.apply(manifest('wide', step('fan', { script }, { outputs: [{ name: 'out', each: '*' }] })));
  await send(agent, 'wide', 'x');
  await agent.control.drained({ name: 'wide' }, AbortSignal.timeout(100_000));
  assert.equal(
    (await agent.json('values', 'wide/fan/out')).map(({ name }) => name),
    Array.from({ length: 2000 }, (_, index) => String(index + 1).padStart(4, '0')),
  );
});

test('the cache tells apart what a run can see of its values, and nothing else', async () => {
  const cached = (name, executor, fields = {}) => step(name, executor, { cache: true, ...fields });
  const printing = (word) => ({ command: ['sh', '-c', 'echo "$1" > "$0"', '{{.outputs.out.path}}', word] });
  await agent.apply(
    manifest(
      'memo',
      cached('blind', { script: 'env | grep -c ^name= > "$out" || :' }),
      cached('plain', printing('{{.inputs.in.base}}')),
      cached('named', { script: 'echo "$name" > "$out"' }),
      cached('keyed', { script: 'echo "$key_k" > "$out"' }),
      cached('printed', printing('{{range $k, $v := .keys}}{{$v}}{{end}}')),
      cached('listed', { script: 'ls "$in" > "$out"' }, { batch: { max: 1 } }),
    ),
  );
  for (const [name, k] of [
    ['a.txt', '1'],
    ['b.txt', '1'],
    ['a.txt', '2'],
    ['a.csv', '1'],
  ])
    await send(agent, 'memo', 'same', name, { k });
  const made = async (task) => (await results(agent, `memo/${task}`)).join('').trim().split('\n').join(' ');
  const hits = async (task) =>
    (await agent.json('values', `memo/${task}/out`)).map(
      ({ name, run }) => `${name}${run.cached ? ' hit' : ''}`,
    );
  assert.is(await made('blind'), '0 0 0 0');
  assert.is(await made('named'), 'a.txt b.txt a.txt a.csv');
  assert.is(await made('keyed'), '1 1 2 1');
  assert.is(await made('printed'), '1 1 2 1');
  assert.is(await made('listed'), '000001-a.txt 000001-b.txt 000001-a.txt 000001-a.csv');
  assert.equal(await hits('blind'), ['a.txt', 'b.txt hit', 'a.txt hit', 'a.csv']);
  assert.equal(await hits('plain'), await hits('blind'));
  assert.equal(await hits('named'), ['a.txt', 'b.txt', 'a.txt hit', 'a.csv']);
});

test.run();
