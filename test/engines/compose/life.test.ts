import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { idling, inspectProject, project } from '../../support/applications/project.ts';
import { docker, importBusybox, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { removeTree } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the life of a Compose project', {
  needs: ['docker', 'compose', 'nats'],
  timeoutMs: 180_000,
});

const idsIn = async (name: string) =>
  Object.values(await inspectProject(name))
    .map(({ Id }) => Id)
    .sort();
const shell = (container: string, script: string) => docker('exec', container, 'sh', '-c', script);

test('a stack is taken over only when asked, with all its volumes, and is handed back', async (context) => {
  await importBusybox('stateful:1', { changes: ['VOLUME /own'] });
  const db = {
    image: 'stateful:1',
    command: idling(),
    volumes: ['data:/named', '/unnamed'],
    restart: 'always',
  };
  const { folder, compose } = project(context, 'shop', {
    services: { db, web: { image: 'busybox', command: idling(), depends_on: ['db'] } },
    volumes: { data: {} },
  });
  const write = (word: string) =>
    shell('shop-db-1', `for at in named unnamed own; do echo ${word} >> /$at/log; done`);
  const written = () => shell('shop-db-1', 'echo $(cat /named/log /unnamed/log /own/log)');
  await compose('up', '--detach');
  context.defer(() => compose('down', '--timeout=0'));
  await write('a');
  // Compose names an unnamed volume outright when it passes it on.
  await compose('up', '--detach', '--force-recreate', 'db');
  const theirs = await idsIn('shop');

  const agent = await startTestAgent(context);
  const refused = await agent.attempt(['apply', '--wait', folder]);
  assert.match(
    refused.stderr,
    /Compose still has containers of the project shop \(shop-db-1, shop-web-1\).*--take-over/,
  );
  assert.equal([refused.code, await idsIn('shop')], [1, theirs]);

  assert.match(
    await agent.run(['apply', '--wait', '--take-over', folder]),
    /shop unchanged, and may replace Compose's containers/,
  );
  assert.equal([await written(), (await idsIn('shop')).filter((id) => theirs.includes(id))], ['a a a', []]);
  assert.match(await shell('shop-web-1', 'ping -c 1 db'), /1 packets received/);
  await write('b');

  await agent.run(['delete', '--hand-back', 'shop']);
  await compose('up', '--detach');
  assert.is(await written(), 'a b a b a b');
  assert.equal(
    Object.values(await inspectProject('shop')).map(({ Config, State }) => [
      Config.Labels['troupe.agent'],
      State.Status,
    ]),
    [
      [undefined, 'running'],
      [undefined, 'running'],
    ],
  );
});

test('an image is built when it is absent or asked for, without what is ignored, while the old one runs', async (context) => {
  const files = {
    'app/Dockerfile': 'FROM busybox\nARG WORD\nCOPY . /app\nRUN echo $WORD > /word\n',
    'app/.dockerignore': 'Dockerfile\n**/*.key\nnotes\n!notes/kept',
    'app/code': 'one',
    'app/deep/secret.key': 'x',
    'app/notes/kept': '',
    'app/notes/other': '',
  };
  const { folder } = project(
    context,
    'built',
    { services: { app: { build: { context: 'app', args: { WORD: 'hi' } }, command: idling() } } },
    files,
  );
  const agent = await startTestAgent(context);
  const apply = async (...flags: string[]) => {
    await agent.run(['apply', ...flags, folder]);
    await agent.control.settled({ kind: 'Application', name: 'built' });
    return shell('built-app-1', 'cat /app/code');
  };
  assert.is(await apply(), 'one');
  assert.is(
    await shell('built-app-1', 'cd /app; echo $(cat /word) $(find . -type f | sort)'),
    'hi ./.dockerignore ./code ./notes/kept',
  );

  writeFileSync(join(folder, 'app/code'), 'two');
  assert.equal([await apply(), await apply('--build')], ['one', 'two']);

  const before = await idsIn('built');
  appendFileSync(join(folder, 'app/Dockerfile'), 'RUN sleep 2; echo no compiler; exit 7\n');
  const failing = agent.attempt(['apply', '--build', '--wait', folder]);
  await agent.untilStatus(({ applications }) =>
    /building built-app:latest: step 5 of 5/.test(applications[0].reason),
  );
  assert.match((await failing).stderr, /cannot build built-app:latest: .*non-zero code: 7.*no compiler/);
  assert.equal(await idsIn('built'), before);

  await agent.run(['rollback', 'built']);
  assert.is(await shell('built-app-1', 'cat /app/code'), 'one');
});

test('the files that a watched project uses are watched too, and replace only their users', async (context) => {
  const services = {
    a: { image: 'busybox', command: idling(), environment: { WORD: '${WORD:-none}' } },
    b: { image: 'busybox', command: idling('cat /run/secrets/key'), secrets: ['key'] },
  };
  const { folder } = project(
    context,
    'watched',
    { services, secrets: { key: { file: 'key.txt' } } },
    { 'key.txt': 'first secret\n', 'package.json': '{}' },
  );
  const agent = await startTestAgent(context, { args: [folder] });
  await agent.untilStatus(
    ({ applications, errors }) => applications[0]?.state === 'running' && errors.length === 0,
  );
  const idOf = async (service: string) => (await inspectProject('watched'))[`watched-${service}-1`].Id;
  const b = await idOf('b');

  writeFileSync(join(folder, '.env'), 'WORD=new');
  await until(async () => (await shell('watched-a-1', 'echo $WORD')) === 'new');
  const a = await idOf('a');
  assert.is(await idOf('b'), b);

  writeFileSync(join(folder, 'key.txt'), 'second secret\n');
  await until(async () => (await shell('watched-b-1', 'cat /run/secrets/key')) === 'second secret');
  assert.is(await idOf('a'), a);
  await until(async () => (await agent.run(['logs', 'watched/b'])) === 'b | ***\n');
});

test("a project's files travel to a fleet, and what cannot is refused", async (context) => {
  const fleet = ['--fleet', 'shops', '--nats', (await startNats(context)).url];
  const agent = await startTestAgent(context, { args: [...fleet, '--env', 'SITE=north'] });
  const web = {
    image: 'busybox',
    command: idling(),
    env_file: 'web.env',
    environment: ['PLACE=${SITE:-nowhere}'],
    volumes: ['./site.conf:/site.conf'],
  };
  const files = { 'web.env': 'WORD=hello', 'site.conf': 'listen', 'pages/index.html': '' };
  const apply = async (service: object) => {
    const { folder } = project(context, 'sign', { services: { web: service } }, files);
    return troupe(['apply', ...fleet, folder]).finally(() => removeTree(folder));
  };
  assert.match((await apply({ ...web, build: '.' })).stderr, /a fleet builds nothing/);
  assert.match(
    (await apply({ ...web, volumes: ['./pages:/pages'] })).stderr,
    /mounts .*pages, which only this machine has/,
  );
  await agent.stop();
  assert.is((await apply(web)).code, 0);
  await agent.start();
  assert.is(
    await until(() => shell('sign-web-1', 'echo $WORD $PLACE $(cat /site.conf)')),
    'hello north listen',
  );
});

test('an external volume or network is never made', async (context) => {
  const agent = await startTestAgent(context);
  const service = { image: 'busybox', command: idling() };
  for (const [kind, use] of [
    ['volume', 'theirs:/data'],
    ['network', 'theirs'],
  ]) {
    const { folder } = project(context, kind, {
      services: { a: { ...service, [`${kind}s`]: [use] } },
      [`${kind}s`]: { theirs: { external: true } },
    });
    assert.match(
      (await agent.attempt(['apply', '--wait', folder])).stderr,
      new RegExp(`the external ${kind} theirs does not exist`),
    );
    await docker(kind, 'create', 'theirs');
    await agent.control.start({ name: kind });
    await agent.untilStatus(({ applications }) => applications[0].state === 'running');
    await agent.control.delete({ name: kind, purge: true });
    await docker(kind, 'rm', 'theirs');
  }
});

test.run();
