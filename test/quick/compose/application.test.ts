import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { describeProblem } from '../../../actors/ports/manifests.ts';
import { withCompanions } from '../../../adapters/manifests/index.ts';
import { manifestReader } from '../../../assembly/task-types.ts';
import { withoutPasswords } from '../../../machines/desired/passwords.ts';
import { suite } from '../../support/suite.ts';
import { removeTree, tempDir } from '../../support/temp.ts';

const test = suite('a Compose project as an application');

/** Reads these of the files, or else the whole folder. The folder is gone by then, as it is for a fleet's devices. */
async function read(context, contents: Record<string, string>, named?: string[], how = {}, device = {}) {
  const folder = join(
    tempDir(
      context,
      Object.fromEntries(Object.entries(contents).map(([name, text]) => [`shop/${name}`, text])),
    ),
    'shop',
  );
  const names = named ?? readdirSync(folder).filter((name) => /^[^.].*\.(ya?ml|json)$/.test(name));
  const given = names.map((name) => ({
    file: join(folder, name),
    folder,
    bytes: readFileSync(join(folder, name)),
  }));
  const files = await withCompanions(given, { isFolder: !named, ...how });
  removeTree(folder);
  const { documents, problems } = await manifestReader.readTogether(files, device);
  const specs = documents.map(({ spec }): any => spec);
  const said = problems.map(
    (problem) => `${problem.severity}: ${describeProblem(problem).replaceAll(`${folder}/`, '')}`,
  );
  return { specs, said, folder, first: specs[0]?.containers[0] };
}
const web = (lines: string, rest = '') => ({
  'compose.yaml': `services:\n  web:\n    image: nginx\n${lines.replace(/^/gm, '    ')}\n${rest}`,
});

test("Compose's names and defaults hold", async (context) => {
  const { specs, first, said } = await read(
    context,
    web('ports: ["80"]\nvolumes: [data:/data]', 'volumes: {data: }'),
    undefined,
    {},
    { SITE: 'north' },
  );
  assert.equal(
    [said, specs[0].name, first.env, first.restartPolicy, first.pull],
    [[], 'shop', [], { name: 'no' }, 'ifAbsent'],
  );
  const { containerName, ports, mounts, networks } = first.options;
  assert.equal(
    [containerName, ports[0].hostPort, mounts[0].source, networks[0].name],
    ['shop-web-1', 0, 'shop_data', 'shop_default'],
  );
});

test('a folder has its override file, a file alone warns of it, and files named together merge', async (context) => {
  const files = {
    ...web('user: a'),
    'compose.override.yaml': 'services: {web: {user: b}}',
    'prod.yaml': 'services: {web: {user: c}}',
    'package.json': '{}',
  };
  const outcome = async (named?: string[]) => {
    const { specs, first, said } = await read(context, files, named);
    return [
      specs.length,
      first.options.user,
      said.join().includes('compose.override.yaml is not used'),
      said.length,
    ];
  };
  assert.equal(await outcome(), [1, 'b', false, 0]);
  assert.equal(await outcome(['compose.yaml']), [1, 'a', true, 1]);
  assert.equal(await outcome(['compose.yaml', 'prod.yaml']), [1, 'c', false, 0]);
});

test("the device's variables beat the caller's, and those beat .env", async (context) => {
  Object.assign(process.env, { SHOP_A: 'caller', SHOP_B: 'caller' });
  const files = {
    ...web('command: $SHOP_A $SHOP_B $SHOP_C'),
    '.env': 'SHOP_A=file\nSHOP_B=file\nSHOP_C=file',
  };
  assert.equal((await read(context, files, undefined, {}, { SHOP_A: 'device' })).first.args, [
    'device',
    'caller',
    'file',
  ]);
});

test('a key that is not honoured is refused by its name and place', async (context) => {
  for (const [lines, message] of [
    [
      'volumes_from: [other]\n',
      /compose.yaml:4:5: services.web.volumes_from: Troupe cannot honour "volumes_from"/,
    ],
    ['deploy:\n  placement: {constraints: [a]}', /compose.yaml:5:7: .*cannot honour "placement"/],
    ['pull_policy: daily', /cannot honour "daily"/],
    ['restart: sometimes', /services.web.restart: must be no, always/],
    ['x-troupe: {jbo: true}', /x-troupe.jbo: unknown field; did you mean "job"/],
    ['restart: always\nx-troupe: {job: true}', /web is meant to end/],
    ['labels: {troupe.agent: x}', /set by the agent/],
  ] as const) {
    const { specs, said } = await read(context, web(lines, '  other: {image: x}'));
    assert.equal([specs, said.length], [[], 1], said.join());
    assert.match(said[0], message);
  }
});

test('a service that another waits to complete is a job, and replicas are each waited for', async (context) => {
  const others =
    '  migrate: {image: x}\n  cache: {image: x, deploy: {replicas: 2}}\nx-troupe: {rollback: true}';
  const lines =
    'depends_on: {migrate: {condition: service_completed_successfully}, cache: {condition: service_started}}';
  const [{ containers, rollback }] = (await read(context, web(lines, others))).specs;
  assert.equal(
    containers.map(({ name, job }) => [name, job]),
    [
      ['cache', undefined],
      ['cache-2', undefined],
      ['migrate', true],
      ['web', undefined],
    ],
  );
  assert.equal(
    [containers[3].dependsOn.map(({ name }) => name), rollback],
    [['cache', 'cache-2', 'migrate'], true],
  );
});

test('the values of secrets are in nothing that is shown', async (context) => {
  process.env.SHOP_TOKEN = 'hunter2 of the shell';
  const files = {
    ...web('secrets: [a, b]', 'secrets: {a: {file: a.txt}, b: {environment: SHOP_TOKEN}}'),
    'a.txt': 'hunter2 of the file',
  };
  const { specs, first } = await read(context, files);
  assert.equal(
    first.secrets.map(({ path, password }) => [path, password]),
    [
      ['/run/secrets/a', 'hunter2 of the file'],
      ['/run/secrets/b', 'hunter2 of the shell'],
    ],
  );
  assert.not.match(JSON.stringify(withoutPasswords(specs[0])), /hunter2/);
});

test('a mounted file travels to a fleet, and stays a mount elsewhere', async (context) => {
  const files = { ...web('volumes: [./site.conf:/etc/site.conf]'), 'site.conf': 'listen 80' };
  const here = await read(context, files);
  assert.equal(
    [here.first.files, here.first.options.volumes],
    [[], [`${here.folder}/site.conf:/etc/site.conf:rw`]],
  );
  const { first } = await read(context, files, undefined, { travels: true });
  assert.equal(
    [first.files, first.options.volumes],
    [[{ path: '/etc/site.conf', base64: btoa('listen 80') }], undefined],
  );
});

const own = (fields: string, more = '') => ({
  'app.yaml': `name: app\nspec:\n${more}  containers:\n    - {name: a, image: x, ${fields}}\n    - {name: b, image: x}`,
});

test('a file that one of our manifests reads or mounts is no manifest', async (context) => {
  const fields =
    'volumes: [./prometheus.yml:/p.yml], files: [{filepath: /r, from: rules.yml}], envFile: a.env, env: [{name: B, value: own}]';
  const files = {
    ...own(fields),
    'prometheus.yml': 'global: {}',
    'rules.yml': 'groups: []',
    'a.env': '\ufeffA="one two"\r\nB=file\r\n',
  };
  const { first, said, folder } = await read(context, files);
  assert.equal(
    [said, first.options.volumes, first.files],
    [[], [`${folder}/prometheus.yml:/p.yml`], [{ path: '/r', base64: btoa('groups: []') }]],
  );
  assert.equal(
    first.env.filter(({ name }) => name.length === 1),
    [
      { name: 'A', value: 'one two' },
      { name: 'B', value: 'own' },
    ],
  );
});

test('slips in our own order and jobs are named', async (context) => {
  for (const [files, message] of [
    [own('dependsOn: [c]'), /^error: .*dependsOn: nothing is named "c"/],
    [own('dependsOn: [a]'), /^error: .*these wait for each other: a > a/],
    [own('dependsOn: {b: completed}'), /^error: .*give b "job: true"/],
    [own('schedule: hourly'), /^error: .*schedule: must be a cron pattern/],
    [own('cpus: half'), /^error: .*cpus: must be a number of cores/],
    [own('envFile: none.env'), /^error: .*cannot read "none.env": there is no such file/],
    [own('restartPolicy: {name: "no"}', '  rollback: true\n'), /^warning: .*write "job: true"/],
    [own('depends_on: [b]'), /^warning: .*did you mean "dependsOn"/],
    [own('mem_limit: 1g'), /^warning: .*did you mean "memoryHardLimit"/],
  ] as const) {
    const { said } = await read(context, files);
    assert.is(said.length, 1, said.join());
    assert.match(said[0], message);
  }
});

test.run();
