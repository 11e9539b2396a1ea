import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import * as assert from 'uvu/assert';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('commands for pipelines, without Docker', { needs: ['nats'], timeoutMs: 90_000 });
const onHost = { args: ['--runtime', 'process'] };

/** Upper-cases its input, and fails on one that holds "bad". */
const pipeline = {
  apiVersion: 'koalja.aljabr.io/v1alpha1',
  kind: 'Pipeline',
  metadata: { name: 'p' },
  spec: {
    tasks: [
      { name: 'drop', type: 'FileDrop', outputs: [{ name: 'out', typeRef: 'text', ready: 'Auto' }] },
      {
        name: 'upper',
        retries: 0,
        inputs: [{ name: 'in', typeRef: 'text' }],
        outputs: [{ name: 'out', typeRef: 'text' }],
        executor: {
          image: 'busybox',
          command: [
            'sh',
            '-c',
            '! grep bad {{.inputs.in.path}} && tr a-z A-Z < {{.inputs.in.path}} > {{.outputs.out.path}}',
          ],
        },
      },
    ],
    links: [{ name: 'link', sourceRef: 'drop/out', destinationRef: 'upper/in' }],
    types: [{ name: 'text', protocol: 'File' }],
  },
};

test('files go in by push and by HTTP, and come out with their lineage', async (context) => {
  const agent = await startTestAgent(context, onHost);
  const cwd = tempDir(context, { 'a.txt': 'a\n' });
  await agent.apply(pipeline);
  assert.is((await agent.attempt(['push', 'p/drop/out', 'a.txt', 'absent.txt'], { cwd })).code, 1);
  const push = () => agent.run(['push', '--key', 'k', 'p/drop/out', 'a.txt', '-'], { cwd, input: 'b\n' });
  const printed = await push();
  assert.is(await push(), printed);
  const [a] = printed.split('\n');
  await agent.drop('p/drop', 'c\n');
  await agent.control.drained({ name: 'p' });

  const ids = (await agent.json('values', 'p/upper/out')).map(({ id }) => id);
  assert.is(await agent.run(['cat', ...ids]), 'A\nB\nC\n');
  assert.equal(
    (await agent.json('lineage', ids[0])).map(({ id, name }) => [id, name]),
    [[a, 'a.txt']],
  );
  assert.match(
    await agent.run(['lineage', '--forwards', a!]),
    new RegExp(`^${a} [^]*└─ in: ${ids[0]} [^]*command sh -c [^]*ran +20`),
  );

  const follower = agent.spawn(['values', '--follow', '--json', 'p/upper/out']);
  await agent.run(['replay', 'p/upper', a!]);
  await until(() => follower.stdout().split('\n').length === 5);
  assert.equal(await agent.results('p/upper/out'), ['A\n', 'B\n', 'C\n', 'A\n']);

  await agent.run(['delete', 'p']);
  assert.is((await agent.results('p/upper/out')).length, 4);
  assert.match(await agent.run(['delete', '--purge', 'p']), 'purged');
  assert.is((await agent.attempt(['cat', ids[0]])).code, 1);
});

test('a failure is announced on NATS, listed, retried and discarded', async (context) => {
  const agent = await startTestAgent(context, onHost);
  await agent.apply(pipeline);
  const [{ url, user, password, token }] = await agent.json('nats');
  const client = await connect({ servers: url, user, pass: password, token });
  context.defer(() => client.close());
  const heard: any[] = [];
  client.subscribe('troupe.events.>', {
    callback: (_, message) => heard.push({ subject: message.subject, ...message.json<object>() }),
  });
  await client.flush();

  await agent.drop('p/drop', 'bad');
  const failed = async () => {
    await agent.control.drained({ name: 'p' });
    return agent.json('failed');
  };
  const [first] = await failed();
  assert.equal([first.pipeline, first.task, first.attempts], ['p', 'upper', 1]);
  const announced = await until(() => heard.find(({ task }) => task === 'upper'));
  assert.is(announced.subject, `troupe.events.${announced.type}`);
  await agent.run(['retry', first.id]);
  const [second] = await failed();
  assert.is((await agent.attempt(['discard', 'nonsense', second.id])).code, 1);
  assert.equal(await failed(), []);
});

test('--nats, --max-upload and --backlog-limit take effect', async (context) => {
  const { url } = await startNats(context);
  const agent = await startTestAgent(context, {
    args: [...onHost.args, '--nats', url, '--max-upload', '1KB', '--backlog-limit', '2'],
  });
  await agent.apply(pipeline);
  assert.match(
    (await agent.attempt(['push', 'p/drop/out', '-'], { input: 'x'.repeat(1001) })).stderr,
    /--max-upload\), 1000 bytes/,
  );
  await agent.run(['stop', 'p']);
  for (const text of ['a', 'b']) await agent.drop('p/drop', text);
  const third = agent.drop('p/drop', 'c');
  assert.is(await Promise.race([third, sleep(1000, 'waiting')]), 'waiting');
  await agent.run(['start', 'p']);
  await third;
  await agent.control.drained({ name: 'p' });
  assert.equal(await agent.results('p/upper/out'), ['A', 'B', 'C']);
  assert.not.ok(readdirSync(agent.stateDir).includes('nats'));
});

test('try prints the results, fails when a snapshot does, and leaves nothing', async (context) => {
  const cwd = tempDir(context, { 'p.json': JSON.stringify(pipeline), a: 'a\n', b: 'bad\n' });
  const options = { cwd, env: { TMPDIR: tempDir(context) } };
  const good = await troupe(['try', '--runtime', 'process', 'p.json', 'a', 'a'], options);
  assert.equal([good.code, good.stdout], [0, 'A\nA\n'], good.stderr);
  const bad = await troupe(['try', '--runtime', 'process', 'p.json', 'b', 'a'], options);
  assert.equal([bad.code, bad.stdout], [1, 'A\n'], bad.stderr);
  const noEngine = await troupe(['try', 'p.json', 'a'], options);
  assert.is(noEngine.code, 1);
  assert.match(noEngine.stderr, 'add --runtime process');
  assert.equal(readdirSync(options.env.TMPDIR), []);
});

test.run();
