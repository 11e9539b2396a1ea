import * as assert from 'uvu/assert';
import { commandTree } from '../../../adapters/cli/index.ts';
import { settingsOf } from '../../../assembly/settings.ts';
import { troupe } from '../../support/agent.ts';
import { suite } from '../../support/suite.ts';

// Each run of the command listens for signals.
process.setMaxListeners(0);

const test = suite('the flags for limits');

/** The settings of the agent that `troupe run` would start. */
async function settingsAfter(flags: string[], env = {}) {
  let options;
  const tools = {
    version: '0',
    runtimes: ['docker'],
    stateFolderPath: () => 'unused',
    createLog: () => () => {},
    async startAgent(given) {
      options = given;
      return { stopped: AbortSignal.abort(), stop() {} };
    },
  };
  Object.assign(process.env, env);
  try {
    await commandTree(tools as any).parseAsync(['run', ...flags], { from: 'user' });
  } finally {
    for (const name of Object.keys(env)) delete process.env[name];
  }
  return settingsOf(options);
}

const CASES = [
  ['--max-upload', 'TROUPE_MAX_UPLOAD', '2MB', 'pipelines.maxUploadBytes', 2e6],
  ['--backlog-limit', 'TROUPE_BACKLOG_LIMIT', '7', 'pipelines.backlogLimit', 7],
  ['--held-limit', 'TROUPE_HELD_LIMIT', '8', 'pipelines.heldLimit', 8],
  ['--max-runs', 'TROUPE_MAX_RUNS', '3', 'pipelines.maxRuns', 3],
  ['--min-free', 'TROUPE_MIN_FREE', '2GiB', 'pipelines.minFreeBytes', 2 ** 31],
  ['--pull-timeout', 'TROUPE_PULL_TIMEOUT', '3h', 'pipelines.pullDeadlineMs', 10_800_000],
  ['--start-timeout', 'TROUPE_START_TIMEOUT', '30m', 'pipelines.startDeadlineMs', 1_800_000],
  [
    '--subnet-pool',
    'TROUPE_SUBNET_POOL',
    '10.9.0.0/16,10.8.0.0/24',
    'docker.subnetPools',
    ['10.9.0.0/16', '10.8.0.0/24'],
  ],
  ['--cluster-domain', 'TROUPE_CLUSTER_DOMAIN', 'k8s.test', 'kubernetes.clusterDomain', 'k8s.test'],
  ['--tolerate', 'TROUPE_TOLERATE', 'gpu:NoSchedule', 'kubernetes.tolerate', 'gpu:NoSchedule'],
] as const;

for (const [flag, variable, text, setting, expected] of CASES) {
  test(`${flag} and ${variable} set ${setting}`, async () => {
    const [group, name] = setting.split('.');
    assert.not.equal((await settingsAfter([]))[group][name], expected);
    assert.equal((await settingsAfter([flag, text]))[group][name], expected);
    assert.equal((await settingsAfter([], { [variable]: text }))[group][name], expected);
  });
}

test('a flag that is repeated adds up, and takes the place of its variable', async () => {
  const flags = '--subnet-pool 10.1.0.0/16 --subnet-pool 10.2.0.0/16 --tolerate a --tolerate b'.split(' ');
  const { docker, kubernetes } = await settingsAfter(flags, { TROUPE_SUBNET_POOL: '10.3.0.0/16' });
  assert.equal([docker.subnetPools, kubernetes.tolerate], [['10.1.0.0/16', '10.2.0.0/16'], 'a,b']);
});

test('a range that can hold no network is refused, and so is a flag for another runtime', async () => {
  for (const range of ['10.0.0.0', '10.0.0.0/25', '10.0.300.0/16', '10.0.0.0/16,']) {
    const { code, stderr } = await troupe(['run', '--subnet-pool', range]);
    assert.is(code, 2, range);
    assert.match(stderr, 'an IPv4 range from /8 to /24');
  }
  assert.match((await troupe(['run', '--tolerate', 'gpu'])).stderr, 'need --runtime kubernetes');
});

test('a unit keeps a limit as it was given, and not as a secret', async () => {
  const env = { TROUPE_MIN_FREE: '1GiB' };
  const { stdout } = await troupe(['systemd', '--', '--pull-timeout', '3h'], { env });
  assert.match(stdout, /^ExecStart=.* --pull-timeout 3h/m);
  assert.match(stdout, /^Environment=TROUPE_MIN_FREE=1GiB$/m);
});

test.run();
