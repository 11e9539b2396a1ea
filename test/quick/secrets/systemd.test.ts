import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { startTestAgent, TestAgent, troupe } from '../../support/agent.ts';
import { fileDrop, pipeline } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig-nats.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the settings of an installed agent', { needs: ['nats'] });

const SECRET = 'hunter2';

const linesOf = (unit: string, key: string): string[] =>
  [...unit.matchAll(new RegExp(`^${key}=(.*)$`, 'gm'))].map(([, value]) => value);

/** What the unit's agent is started with. A shell reads a quoted word and an environment file as systemd does. */
function startOf(unit: string): { args: string[]; env: Record<string, string> } {
  const script = [
    'set -a',
    ...linesOf(unit, 'Environment').map((variable) => `export ${variable}`),
    ...linesOf(unit, 'EnvironmentFile').flatMap((path) => (path.startsWith('-') ? [] : `. '${path}'`)),
    `exec "$0" -p 'JSON.stringify({ args: process.argv.slice(6), env: process.env })' ${linesOf(unit, 'ExecStart')[0]}`,
  ];
  return JSON.parse(
    execFileSync('/bin/sh', ['-c', script.join('\n'), process.execPath], { env: {} }).toString(),
  );
}

async function unitFor(stateDir: string, args: string[], env: Record<string, string> = {}): Promise<string> {
  const { code, stdout, stderr } = await troupe(['systemd', '--state-dir', stateDir, '--', ...args], { env });
  assert.is(code, 0, stderr);
  assert.not.match(stdout + stderr, SECRET);
  return stdout;
}

test('a token and a device variable stay out of the unit, and reach its agent', async (context) => {
  const nats = await startNats(context, { args: ['--auth', SECRET] });
  const stateDir = join(tempDir(context), 'my state');
  const password = `${SECRET} 50% $HOME \`id\` "a" \\ 'é'\nb`;
  const flags = [
    '--runtime',
    'process',
    '--nats-token',
    SECRET,
    `--env=PW=${password}`,
    '--env',
    'SITE=north',
  ];
  const unit = await unitFor(stateDir, flags, { TROUPE_NATS_URL: nats.url });
  const modes = [stateDir, ...readdirSync(stateDir).map((name) => join(stateDir, name))].map(
    (path) => statSync(path).mode & 0o777,
  );
  assert.equal(modes, [0o700, 0o600]);

  const { args, env } = startOf(unit);
  assert.equal(args, ['--runtime', 'process']);
  const agent = await startTestAgent(context, { stateDir, args: [...args, '--env', 'SITE=south'], env });
  await agent.apply(pipeline('p', [fileDrop()]));
  assert.match(readdirSync(join(nats.dataDir, 'jetstream/$G/streams')).join(), 'troupe_pipelines');
  const seen = join(tempDir(context), 'seen');
  const script = `printf %s "$PW $SITE" > ${seen}; exec sleep 600`;
  await agent.apply({ name: 'a', spec: { execs: [{ name: 'a', command: 'sh', args: ['-c', script] }] } });
  assert.is(await until(() => readFileSync(seen, 'utf8')), `${password} south`);
});

test('every variable that the agent reads is kept, and those with a password are kept apart', async (context) => {
  const open = {
    TROUPE_NATS_CREDS: 'nats.creds',
    TROUPE_NATS_USER: 'me',
    TROUPE_NATS_CA: '/etc/ca.pem',
    TROUPE_NATS_CERT: '/etc/cert.pem',
    TROUPE_NATS_KEY: '/etc/key.pem',
    TROUPE_REPLICAS: '3',
    TROUPE_SOURCE_KEY_FILE: '/etc/key',
    TROUPE_SOURCE_INTERVAL: '30',
    DOCKER_TLS_VERIFY: '1',
    DOCKER_CERT_PATH: '/etc/docker certs',
    SSH_AUTH_SOCK: '/run/agent',
    SSL_CERT_DIR: '/etc/certs',
    TZ: 'Europe/Oslo',
  };
  const closed = {
    TROUPE_NATS_URL: `a.example,${SECRET}@b.example`,
    TROUPE_NATS_PASSWORD: SECRET,
    TROUPE_NATS_TOKEN: SECRET,
    TROUPE_SOURCE_KEY: SECRET,
    TROUPE_ENV: JSON.stringify({ PW: SECRET }),
    DOCKER_HOST: `ssh://me:${SECRET}@host`,
    HTTPS_PROXY: `http://me:${SECRET}@proxy`,
  };
  const unit = await unitFor(tempDir(context), [], { ...open, ...closed, UNRELATED: 'x' });
  for (const name of Object.keys(open)) assert.match(unit, `${name}=`);
  const { env } = startOf(unit);
  for (const [name, value] of Object.entries({ ...open, ...closed })) assert.is(env[name], value, name);
  assert.is(env.UNRELATED, undefined);
});

test("the SSH agent is kept only for an engine that needs it, also one that Docker's context names", async (context) => {
  const id = createHash('sha256').update('far').digest('hex');
  const DOCKER_CONFIG = tempDir(context, {
    'config.json': JSON.stringify({ currentContext: 'far' }),
    [`contexts/meta/${id}/meta.json`]: JSON.stringify({ Endpoints: { docker: { Host: 'ssh://far' } } }),
  });
  const socketWith = async (env) =>
    startOf(await unitFor(tempDir(context), [], { DOCKER_CONFIG, SSH_AUTH_SOCK: '/run/agent', ...env })).env
      .SSH_AUTH_SOCK;
  assert.is(await socketWith({ DOCKER_HOST: '' }), '/run/agent');
  assert.is(await socketWith({ DOCKER_HOST: '', DOCKER_CONTEXT: 'gone' }), undefined);
  assert.is(await socketWith({}), undefined);
});

test('a flag with a password becomes its variable, and every other word stays', async (context) => {
  const plain = ['--label', 'a=--env', '--nats-user', 'me', 'manifests'];
  const urls = [
    '--nats',
    'a.example',
    `--nats=${SECRET}@b.example`,
    '--stately-url',
    `ws://c/?key=${SECRET}`,
  ];
  const flags = [...urls, ...plain, '--nats-password', SECRET];
  const { args, env } = startOf(await unitFor(tempDir(context), flags, { TROUPE_NATS_URL: 'overruled' }));
  assert.equal(args, plain);
  assert.equal(
    [env.TROUPE_NATS_URL, env.TROUPE_STATELY_URL, env.TROUPE_NATS_PASSWORD],
    [`a.example,${SECRET}@b.example`, `ws://c/?key=${SECRET}`, SECRET],
  );
});

test('printing another unit takes nothing from one that is installed', async (context) => {
  const stateDir = tempDir(context);
  const first = await unitFor(stateDir, ['--nats-token', SECRET]);
  const second = await unitFor(stateDir, ['--nats-token', 'other']);
  assert.is(await unitFor(stateDir, ['--nats-token', SECRET]), first);
  assert.equal(
    [first, second].map((unit) => startOf(unit).env.TROUPE_NATS_TOKEN),
    [SECRET, 'other'],
  );
});

test('a device variable that cannot be read is refused, and not shown', async (context) => {
  const args = ['run', '--runtime', 'process', '--listen', '0'];
  const { code, stderr } = await new TestAgent(context).attempt(args, {
    env: { TROUPE_ENV: `PW=${SECRET}` },
  });
  assert.is(code, 1);
  assert.match(stderr, 'TROUPE_ENV must be a JSON object');
  assert.not.match(stderr, SECRET);
});

test("in a cluster they come from a Secret, and this shell's are named", async () => {
  const env = { TROUPE_NATS_URL: `nats://me:${SECRET}@host` };
  const { stdout, stderr } = await troupe(['kubernetes', 'manifests', '--only', 'agent'], { env });
  const [agent] = parseAllDocuments(stdout)[0].toJS().spec.template.spec.containers;
  assert.equal(agent.envFrom, [{ secretRef: { name: 'troupe', optional: true } }]);
  assert.match(stderr, /TROUPE_NATS_URL.*kubectl create secret generic troupe/s);
  assert.not.match(stdout + stderr, SECRET);
});

test.run();
