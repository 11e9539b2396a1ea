import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { bothWays, executorContract, manifest, results, send, step } from '../../contracts/executors.ts';
import type { TestAgent } from '../../support/agent.ts';
import { startPipelineAgent, untilTask } from '../../support/pipelines.ts';
import { FLEET, startMember } from '../../support/fleet/fleet.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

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

const configured = JSON.stringify(
  manifest(
    'conf',
    step('t', { files: [{ filepath: '/conf.yaml', from: 'conf.yaml' }], script: 'cat /conf.yaml > "$out"' }),
  ),
);

test('a file beside a watched manifest is followed, and is not read as a manifest', async (context) => {
  const folder = tempDir(context, { 'p.json': configured, 'conf.yaml': 'a: 1' });
  const watcher = await startPipelineAgent(context, { args: ['--runtime', 'process', folder] });
  const gives = (text: string) =>
    until(
      async () => (await send(watcher, 'conf', 'x')) && (await results(watcher, 'conf/t')).at(-1) === text,
      { intervalMs: 500 },
    );
  await gives('a: 1');
  writeFileSync(join(folder, 'conf.yaml'), 'a: 2');
  await gives('a: 2');
  assert.not.match(watcher.log(), /manifest\.(error|warning|note)/);
  rmSync(join(folder, 'conf.yaml'));
  await until(() => /cannot read .*conf\.yaml.*no such file/.test(watcher.log()));
  await gives('a: 2');
});

test('a file travels with its manifest to a fleet', async (context) => {
  const nats = await startNats(context);
  const member = await startMember(context, nats.url, 'one');
  const folder = tempDir(context, { 'p.json': configured, 'conf.yaml': 'a: 1' });
  await member.run(['apply', '--fleet', FLEET, '--nats', nats.url, '--wait', 'p.json', 'conf.yaml'], {
    cwd: folder,
  });
  rmSync(join(folder, 'conf.yaml'));
  await member.run(['apply', '--fleet', FLEET, '--nats', nats.url, '-'], {
    input: JSON.stringify(manifest('other')),
  });
  await untilTask(member, 'conf/t', () => true);
  await send(member, 'conf', 'x');
  assert.equal(await results(member, 'conf/t'), ['a: 1']);
});

test('what the runtime cannot run is refused before anything is stored', async () => {
  const cases: [object, string][] = [
    [
      { volumeMounts: [{ name: 'a', mountPath: '/a' }] },
      'cannot honour volumeMounts; for a folder write "volumes"',
    ],
    [{ resources: { limits: { memory: '64Mi' } } }, 'a host process cannot have memoryBytes'],
    [{ volumes: ['/a:/a', '/b:/a/b'] }, 'lies inside another mount'],
  ];
  for (const [fields, cause] of cases) {
    const input = JSON.stringify(manifest('never', step('t', { script: ':', ...fields })));
    for (const flags of [[], ['--dry-run']]) {
      const { code, stderr } = await agent.attempt(['apply', ...flags, '-'], { input });
      assert.equal([code, stderr.includes(cause)], [1, true], stderr);
    }
  }
  assert.not.ok((await agent.status()).pipelines.some(({ name }) => name === 'never'));
});

test('logs has the newest runs that succeeded, and follows those to come', async () => {
  await agent.apply(manifest('talk', ...bothWays({ script: 'echo "said $name"; : > "$out"' })));
  for (let index = 1; index <= 22; index++) await send(agent, 'talk', 'x', String(index));
  await results(agent, 'talk/cold');
  const said = (text: string) => [...text.matchAll(/said (\d+)/g)].map(([, number]) => Number(number));
  for (const task of ['cold', 'warm'])
    assert.equal(
      said(await agent.run(['logs', `talk/${task}`])),
      Array.from({ length: 20 }, (_, index) => index + 3),
    );
  const following = agent.spawn(['logs', '--follow', 'talk']);
  await until(() => said(following.stdout()).length === 40);
  await send(agent, 'talk', 'x', '23');
  await until(() => said(following.stdout()).length >= 42);
  assert.equal(said(following.stdout()).slice(40), [23, 23]);
});

test.run();
