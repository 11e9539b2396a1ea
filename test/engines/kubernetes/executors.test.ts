import * as assert from 'uvu/assert';
import { checkUses, executorContract, manifest, step } from '../../contracts/executors.ts';
import type { TestAgent } from '../../support/agent.ts';
import { idling, project } from '../../support/applications/project.ts';
import { overlapping } from '../../support/kubernetes/subject.ts';
import { startPipelineAgent } from '../../support/pipelines.ts';
import { kubectl } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const whole = suite('executors in a cluster', { needs: ['kubernetes', 'nats'], timeoutMs: 400_000 });
const test = overlapping(whole, 9);
let agent: TestAgent;

test.before(async (context) => {
  agent = await startPipelineAgent(context, { args: ['--runtime=kubernetes', '--max-runs', '12'] });
});

executorContract(test, () => agent);

test('a task uses an application', () => checkUses(agent, 'lone', 0));

test('what a Pod cannot have is refused before it is stored', async () => {
  const input = JSON.stringify(manifest('never', step('t', { script: ':', volumes: ['/a:/a:Z'] })));
  const { code, stderr } = await agent.attempt(['apply', '-'], { input });
  assert.is(code, 1);
  assert.match(stderr, 'cannot honour the mode "Z"');
});

test('a Compose project runs in order, and takes exec, times in logs and a partial update', async (context) => {
  const services = (stage: string) => ({
    db: {
      image: 'busybox',
      command: idling('echo ready > /tmp/index.html; httpd -h /tmp'),
      healthcheck: { test: 'wget -qO- localhost' },
    },
    migrate: { image: 'busybox', command: 'true', depends_on: { db: { condition: 'service_healthy' } } },
    web: {
      image: 'busybox',
      command: idling(`echo ${stage}`),
      extra_hosts: ['old:192.0.2.4'],
      depends_on: { migrate: { condition: 'service_completed_successfully' } },
    },
  });
  const apply = (compose: object) =>
    agent.attempt(['apply', '--wait', project(context, 'shop', compose, {}, home).folder]);
  const home = tempDir(context);
  const dbPod = () =>
    kubectl(
      'get',
      'pods',
      '--selector=troupe.container=db,troupe.application=shop',
      '--output=jsonpath={..uid}',
    );
  assert.is((await apply({ services: services('one') })).code, 0);
  const before = await dbPod();
  assert.is((await apply({ services: services('two') })).code, 0);
  assert.is(await dbPod(), before);
  assert.match(
    await agent.run(['logs', '--timestamps', '--since', '1h', 'shop/web']),
    /^web \| \d{4}-\S+ two\n$/,
  );

  const script = 'read word; echo $word $(wget -qO- db) $(grep -c old /etc/hosts); exit 3';
  const { code, stdout } = await agent.attempt(['exec', 'shop/web', '--', 'sh', '-c', script], {
    input: 'hi\n',
  });
  assert.equal([code, stdout], [3, 'hi ready 1\n']);
  assert.match(
    (await apply({ services: { web: { build: '.' } } })).stderr,
    /Kubernetes builds no images.*push it to a registry/,
  );
});

test.run();
