import * as assert from 'uvu/assert';
import { spawnTroupe, troupe } from '../../support/agent.ts';
import { fileDrop, pipeline, range, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tokenOf } from '../../support/tasks/forwarding.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('stated limits, with a heap of 96 MB', { needs: ['nats'], timeoutMs: 120_000 });

const env = { NODE_OPTIONS: '--max-old-space-size=96' };
const MIB = 2 ** 20;
const withScript = (script: string) =>
  JSON.stringify(pipeline('p', [fileDrop(), shell('t', 'drop', script)]));

async function refuses(scope: Scope, files: Record<string, string>, cause: RegExp): Promise<void> {
  const cwd = tempDir(scope, files);
  const { child, ended } = spawnTroupe(['validate', Object.keys(files)[0]], { cwd, env });
  scope.defer(() => child.kill('SIGKILL'));
  const { code, stderr } = await ended;
  assert.is(code, 1, `${cause}: ${stderr.slice(0, 300)}`);
  assert.match(stderr, cause);
}

test('a manifest past a limit is refused by name', async (context) => {
  const laughs = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  const script = {
    name: 't',
    inputs: [{ name: 'in', from: 'drop' }],
    executor: { image: 'a', script: 'x'.repeat(MIB) },
  };
  const cases: [string, RegExp][] = [
    ['#'.repeat(5 * MIB), /4 MiB/],
    [`[${'1,'.repeat(2_000_000)}]`, /limit of 500,000 YAML tokens/],
    ['a: b\n'.repeat(800_000), /:100001:.*limit of 500,000 YAML tokens/],
    [`services:\n${'  a: {image: b}\n'.repeat(200_000)}`, /limit of 500,000 YAML tokens/],
    ['- a\n'.repeat(900_000), /limit of 500,000 YAML tokens/],
    ['-\n'.repeat(240_000), /heap has room for \d+/],
    ['-\n'.repeat(48_000), /this is not a manifest/],
    ['['.repeat(4_000_000), /limit of 64 levels/],
    [`a0: &a0 x\n${laughs.join('\n')}`, /limit of 100,000 values/],
    [withScript(`{{.task.name}}${'x'.repeat(2 * MIB)}`), /1,?048,?576/],
    [withScript(`{{${'('.repeat(100_000)}}}`), /100/],
    [JSON.stringify(pipeline('p', [fileDrop(), script])), /100,000 bytes/],
  ];
  for (const [text, cause] of cases) await refuses(context, { 'm.yaml': text }, cause);
});

test('a Compose project past a limit is refused by name', async (context) => {
  const project = (fields: object, more = {}) => ({
    'compose.yaml': JSON.stringify({ name: 'p', services: { a: { image: 'b', ...fields } }, ...more }),
  });
  const files = (count: number, text: (n: number) => string) =>
    Object.fromEntries(range(count).map((n) => [`${n}.yaml`, text(n)]));
  const doubling = range(60).map((n) => `V${n}=\${V${n - 1}}\${V${n - 1}}`);
  const many = files(600, () => 'A=b');
  const cases: [Record<string, string>, RegExp][] = [
    [project({ deploy: { replicas: 1_000_000_000 } }), /500 containers/],
    [project({ ports: ['1-65535:1-65535'] }), /limit of 20,000 ports/],
    [{ ...project({ env_file: Object.keys(many) }), ...many }, /limit of 500 files/],
    [{ ...project({}, { include: ['1.yaml'] }), ...files(40, (n) => `include: [${n + 1}.yaml]`) }, /16/],
    [{ ...project({}), '.env': `V0=x\n${doubling.join('\n')}` }, /MiB/],
    [project({ command: `${'${A:-'.repeat(100_000)}${'}'.repeat(100_000)}` }), /32/],
    [{ ...project({ env_file: 'big' }), big: `A=${'x'.repeat(50 * MIB)}` }, /[KM]iB/],
  ];
  for (const [given, cause] of cases) await refuses(context, given, cause);
});

test('a request past a limit is refused by name, and the agent goes on', async (context) => {
  const agent = await startPipelineAgent(context, { env, args: ['--max-upload', String(20 * MIB)] });
  await agent.apply(pipeline('p', [fileDrop()]));
  const authorization = `Bearer ${await tokenOf(agent, 'p/drop/out')}`;
  const form = new FormData();
  for (const n of range(20_000)) form.append('file', new Blob(['x']), `${n}.txt`);
  const cases: [string, RequestInit, RegExp][] = [
    ['drop/p/drop', { body: form }, /1,?000/],
    ['drop/p/drop', { body: Buffer.alloc(21 * MIB) }, /limit|max-upload/],
    [
      'forward/p/drop/out',
      { body: Buffer.alloc(2 * MIB, '['), headers: { authorization } },
      /1 MiB|1,?048,?576/,
    ],
    ['forward/p/drop/out', { body: `${'['.repeat(MIB - 1)}\n`, headers: { authorization } }, /line|JSON/],
  ];
  for (const [path, request, cause] of cases) {
    const answer = await fetch(`${agent.url}/${path}`, { method: 'POST', ...request });
    assert.match(`${answer.status} ${await answer.text()}`, new RegExp(`^4.*(${cause.source})`, 's'));
  }
  await agent.drop('p/drop', 'fits');
  assert.equal(await agent.results('p/drop/out'), ['fits']);
});

test('data past a limit is refused by name, and the agent goes on', async (context) => {
  const step = (type: string, options: object) => ({
    type,
    options,
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out' }],
  });
  const run = (script: string) => shell('t', 'drop', script);
  const cases: [object, string, RegExp][] = [
    [step('JQ', { query: '.' }), `"${'x'.repeat(40 * MIB)}"`, /16 MiB/],
    [step('JQ', { query: '.' }), '['.repeat(MIB) + ']'.repeat(MIB), /JQ's limit of 200/],
    [step('JSONQuery', { query: '.a' }), `"${'x'.repeat(40 * MIB)}"`, /32 MiB/],
    [step('JSONQuery', { query: '.a' }), '['.repeat(10 * MIB), /JSONQuery's limit of 1000/],
    [step('FileSplit', { format: 'csv' }), `"${'x'.repeat(40 * MIB)}`, /16 MiB/],
    [step('FileSplit', { header: 'true' }), 'x'.repeat(40 * MIB), /1 MiB/],
    [
      { ...step('MQTTSink', { url: 'mqtt://127.0.0.1:1', topic: 't' }), outputs: [] },
      'x'.repeat(40 * MIB),
      /32 MiB/,
    ],
    [run('{{$a := "xxxxxxxx"}}{{range 40}}{{$a = print $a $a}}{{end}}'), 'x', /16 MiB|steps/],
    [run('{{range 100000000}}{{end}}'), 'x', /steps/],
  ];
  const agent = await startPipelineAgent(context, { env });
  for (const [index, [task, data, cause]] of cases.entries()) {
    await agent.apply(pipeline(`p${index}`, [fileDrop(), { ...task, name: 't', retries: 0 }]));
    await agent.drop(`p${index}/drop`, data);
    const { reason } = await until(async () => {
      const { tasks } = (await agent.status()).pipelines.find(({ name }) => name === `p${index}`)!;
      return tasks.find(({ failed }) => failed > 0);
    });
    assert.match(reason, cause);
  }

  const secret = await troupe(['secret', 'set', 'a', '--state-dir', agent.stateDir], {
    env,
    input: 'x'.repeat(200 * MIB),
  });
  assert.match(secret.stderr, /1 MiB/);
  await agent.drop('p0/drop', '1');
  await until(async () => (await agent.results('p0/t/out')).length === 1);
});

test.run();
