import * as assert from 'uvu/assert';
import { refusalOf } from '../../../machines/fleet/privileges.ts';
import { emptyState, withOrders } from '../../../machines/fleet/records.ts';
import { newRollout, stageSize } from '../../../machines/fleet/rollouts/stages.ts';
import { read } from '../../support/manifests/read.ts';
import { suite } from '../../support/suite.ts';

const test = suite("a fleet's rules");

const manifest = (top: string, container = '') =>
  `name: a\n${top}\nspec:\n  containers:\n    - { name: web, image: x, ${container} }\n`;
const specOf = async (top: string, container?: string) =>
  (await read(manifest(top, container))).specs[0] as any;

test('a stage has at least one device, and never more than was written', async () => {
  const sizes = async (written: string, total: number) => {
    const rollout = newRollout({} as never, (await specOf(`rollout: ${written}`)).rollout);
    return [0, 1].map((stages) => stageSize({ ...rollout, stages }, total));
  };
  assert.equal(await sizes('{ canary: 2, batch: 25% }', 10), [2, 2]);
  assert.equal(await sizes('{ batch: "1 %" }', 40), [1, 1]);
  assert.equal(await sizes('{ batch: 3 }', 40), [3, 3]);
  assert.equal(await sizes('{ soak: 5m }', 40), [1, 40]);
  assert.equal(await sizes('{}', 40), [1, 40]);
});

test('a rollout that may be misread is refused, with its place', async () => {
  const wrong = {
    canery: 1,
    canary: [0, '{}', '10%'],
    batch: [0, '0%', '101%', 1.5],
    soak: 30,
    deadline: '0s',
  };
  for (const [field, values] of Object.entries(wrong))
    for (const value of [values].flat()) {
      const { errors } = await read(manifest(`rollout: { ${field}: ${value} }`));
      assert.match(errors.join(), `rollout.${field}`);
    }
});

test('refusing privileged containers refuses each other way to the host', async () => {
  const ways = [
    'privileged: true',
    'volumes: ["/:/host"]',
    'mount: [{ type: bind, source: /etc, target: /e }]',
    'mount: [{ source: v, target: /e, volumeOptions: { driverConfig: { name: local, options: { device: /, o: bind } } } }]',
    'capAdd: [SYS_ADMIN]',
    'devices: [{ hostPath: /dev/sda }]',
    'securityOpt: ["seccomp=unconfined"]',
    'networkMode: host',
  ];
  for (const way of ways) {
    const spec = await specOf('', way);
    assert.match(refusalOf(spec, ['privileged']) ?? way, /^web .* --refuse privileged$/);
    assert.is(refusalOf(spec, ['execs', 'remote-exec']), undefined);
  }
  assert.is(
    refusalOf(
      await specOf('', 'volumes: ["data:/data"], ports: ["80:80"], securityOpt: [no-new-privileges]'),
      ['privileged'],
    ),
    undefined,
  );
});

test('orders, which nobody signs, change nothing but whether and when a pipeline runs', () => {
  const entries = ['Application', 'Pipeline'].map((kind) => ({
    key: kind,
    kind,
    name: 'a',
    revision: 3,
    digest: 'd',
    file: 'f',
  })) as any;
  const pipelines = [{ name: 'a', revision: 1, stopped: true, file: 'evil', kind: 'Application' }];
  const state = withOrders(
    { ...emptyState('shops'), revision: 3, entries },
    { revision: Infinity, pipelines },
  );
  assert.equal([state.revision, state.entries], [3, [entries[0], { ...entries[1], stopped: true }]]);
});

test.run();
