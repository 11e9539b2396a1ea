/** What the comparison with Compose itself cannot show: places, messages, what is asked for, and where we differ. */
import assert from 'node:assert/strict';
import { loadProject } from '../../../adapters/manifests/compose/load/index.ts';
import { parseDocuments, SyntaxFault } from '../../../adapters/manifests/syntax.ts';
import { type Files, inMemory, load, projectOf, said, serviceWith } from '../../support/compose/projects.ts';
import { suite } from '../../support/suite.ts';

const test = suite('loading a Compose project');

const shop = {
  'compose.yaml': `name: shop
include: [db/db.yaml]
services:
  web:
    extends: {file: base.yaml, service: base}
    image: web:\${TAG}
    command: |
      serve --port
      80
    ports:
      - 80-81:80-81
    env_file: web.env
    volumes: [./site:/site:ro]
    links: [db]
    stop_grace_period: 1m30s
`,
  'compose.override.yaml': 'services:\n  web:\n    ports: ["443"]\n    mem_limit: 1kb\n',
  'base.yaml': 'services:\n  base:\n    user: nobody\n',
  'db/db.yaml': 'services:\n  db: {image: db, volumes: ["data:/data"]}\nvolumes:\n  data:\n  spare:\n',
  '.env': 'TAG=1.10\n',
  'web.env': 'GREETING="two\nlines"\nMODE=$TAG\n',
};

test('several files make one project in the units of the model', () => {
  const port = (target: number, more = {}) => ({ target, protocol: 'tcp', mode: 'ingress', ...more });
  assert.deepEqual(projectOf(shop), {
    name: 'shop',
    services: {
      db: {
        image: 'db',
        networks: { default: null },
        volumes: [{ type: 'volume', source: 'data', target: '/data' }],
      },
      web: {
        image: 'web:1.10',
        user: 'nobody',
        command: ['serve', '--port', '80'],
        ports: [port(80, { published: '80' }), port(81, { published: '81' }), port(443)],
        environment: { GREETING: 'two\nlines', MODE: '1.10' },
        volumes: [
          {
            type: 'bind',
            source: '/app/site',
            target: '/site',
            read_only: true,
            bind: { create_host_path: true },
          },
        ],
        links: ['db'],
        depends_on: { db: { condition: 'service_started', required: true, restart: true } },
        networks: { default: null },
        stop_grace_period: 90_000,
        mem_limit: 1024,
      },
    },
    networks: { default: { name: 'shop_default' } },
    volumes: { data: { name: 'shop_data' } },
  });
});

test('files with a byte-order mark, CRLF or in UTF-16 read the same', () => {
  const savers = [
    (text: string) => `\ufeff${text}`,
    (text: string) => text.replaceAll('\n', '\r\n'),
    (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  ];
  for (const save of savers) {
    const saved = Object.fromEntries(Object.entries(shop).map(([name, text]) => [name, save(text)]));
    assert.deepEqual(projectOf(saved), projectOf(shop));
  }
});

test('a key of the merged project is placed where it was written', () => {
  const { place } = load(shop);
  const at = (...path: (string | number)[]) => Object.values(place(['services', ...path])).join(' ');
  assert.equal(at('web', 'ports', 1, 'published'), '/app/compose.yaml 11 9 services.web.ports[0]');
  assert.equal(at('web', 'ports', 2), '/app/compose.override.yaml 3 13 services.web.ports[0]');
  assert.equal(at('web', 'user'), '/app/base.yaml 3 5 services.base.user');
  assert.equal(at('web', 'environment', 'MODE'), '/app/compose.yaml 12 5 services.web.env_file');
  assert.equal(at('web', 'depends_on', 'db'), '/app/compose.yaml 14 13 services.web.links[0]');
  assert.equal(at('web', 'restart'), '/app/compose.yaml 4 3 services.web');
  assert.equal(at('db', 'image'), '/app/db/db.yaml 2 8 services.db.image');
});

test('an error names its file, place and cause', () => {
  const cases: [Files | string, string][] = [
    [
      serviceWith('enviroment: {}'),
      'compose.yaml:2:17: services.a.enviroment: Compose has no key "enviroment" here; did you mean "environment"?',
    ],
    [
      'web: {image: i}',
      'compose.yaml:1:1: web: Compose has no key "web" here; a service belongs under "services"',
    ],
    [serviceWith('user: 1000'), 'compose.yaml:2:17: services.a.user: this must be text; put it in quotes'],
    [
      serviceWith('ports: [80, "1-2:1-3"]'),
      'compose.yaml:2:29: services.a.ports[1]: the two ranges differ in length',
    ],
    [
      serviceWith('volumes: ["data/x:/x"]'),
      `compose.yaml:2:27: services.a.volumes[0]: "data/x" is not declared under the project's "volumes"; a path starts with "./"`,
    ],
    [
      serviceWith('depends_on: [a]'),
      'compose.yaml:2:30: services.a.depends_on[0]: services depend on each other in a circle: "a > a"',
    ],
    [
      serviceWith('user: "${WHO:?say who}"'),
      'compose.yaml:2:17: services.a.user: the required variable "WHO" is not set: "say who"',
    ],
    [
      serviceWith('env_file: none.env'),
      'compose.yaml:2:17: services.a.env_file: there is no file "/app/none.env"',
    ],
    [
      serviceWith('user: !secret x'),
      'compose.yaml:2:23: YAML tags are not supported; quote a value that starts with "!"',
    ],
    [
      'include: ["oci://example/app"]',
      'compose.yaml:1:11: include[0]: only local files can be read; download this one',
    ],
    [{ ...shop, 'web.env': 'A="1\n2"\n\nB="open\n' }, 'web.env:4: a quote that opens here is never closed'],
    [
      { ...shop, 'base.yaml': 'services:\n  base:\n    init: 3\n' },
      'base.yaml:3:5: services.base.init: this must be true or false',
    ],
    [{}, 'compose.yaml: there is no such file'],
    ['# nothing', 'compose.yaml: the file is empty'],
  ];
  for (const [files, expected] of cases) {
    const loaded = load(files);
    assert.deepEqual([said(loaded), loaded.project], [[`error /app/${expected}`], undefined]);
  }
});

test('an unset variable is a warning, once, and `version` a note', () => {
  const loaded = load(`version: "3"\n${serviceWith('user: "$U$U", hostname: "${U}${V}${W:-}"')}`);
  assert.ok(loaded.project);
  assert.deepEqual(said(loaded), [
    'warning /app/compose.yaml:3:17: services.a.user: the variable "U" is not set, so it stands for nothing',
    'warning /app/compose.yaml:3:31: services.a.hostname: the variable "V" is not set, so it stands for nothing',
    'note /app/compose.yaml:1:1: version: Compose no longer reads this, and it can be removed',
  ]);
});

test('a command that an operator cuts short is read so, with a warning', () => {
  for (const [operator, rest] of [
    ['&&', '&& b'],
    [';', '; b'],
    ['|', '| b'],
    ['>', '2>&1'],
  ]) {
    const loaded = load(serviceWith(`command: "a ${rest}"`));
    assert.deepEqual(loaded.project?.services.a?.command, ['a']);
    assert.ok(
      said(loaded)[0]?.includes(`services.a.command: the command ends at its unquoted "${operator}"`),
    );
  }
  assert.deepEqual(said(load(serviceWith(`command: "sh -c 'a && b'"`))), []);
});

test("no message quotes a variable's value or an env file", () => {
  const keys = [
    ...['ports', 'volumes', 'networks', 'depends_on', 'links', 'secrets', 'extra_hosts', 'env_file'].map(
      (key) => `${key}: ["$S:", "$S"]`,
    ),
    ...['init', 'cpus', 'shm_size', 'stop_grace_period', 'cgroup', 'pull_policy', 'extends'].map(
      (key) => `${key}: $S`,
    ),
    'command: "$S ("',
    'user: "${U:?$S}"',
    'extends: {file: $S, service: a}',
  ];
  const envFiles = [
    'hunter2 x=1',
    'A="hunter2',
    'A=${hunter2:?hunter2}',
    'A=${hunter2',
    'A=pa$hunter2',
    'hunter2!',
  ];
  const projects = [
    ...keys.map(serviceWith),
    ...envFiles.map((e) => ({ 'compose.yaml': serviceWith('env_file: e'), e })),
  ];
  for (const files of projects) {
    const messages = said(load(files, { variables: { S: 'hunter2' } })).join();
    assert.match(messages, /^(?!.*hunter2)./, JSON.stringify(files));
  }
});

test('only what is needed is asked for, and once', () => {
  const source = inMemory(
    {
      'compose.yaml': `services:
  a: {image: "\${A:-$UNUSED}$A", env_file: [e, ./e], secrets: [s]}
  b: {image: i, profiles: [p], env_file: off.env, environment: [OFF]}
secrets: {s: {environment: S}, t: {environment: T}}`,
      e: '',
    },
    {
      named: ['compose.yaml'],
      name: 'n',
      profiles: ['q'],
      envFiles: ['e'],
      variables: { A: 'a', S: 'secret' },
    },
  );
  const asked: string[] = [];
  const { project } = loadProject({
    ...source,
    variable: (name) => (asked.push(name), source.variable(name)),
    read: (path) => (asked.push(path), source.read(path)),
  });
  assert.deepEqual(asked, ['/app/e', '/app/compose.yaml', 'A', 'S']);
  assert.deepEqual(project?.secrets, { s: { name: 'n_s', environment: 'S', content: 'secret' } });
});

test('a folder named .env is passed over, but a file that cannot be read is an error', () => {
  const source = inMemory(serviceWith(''));
  const failing = (error: string) =>
    said(loadProject({ ...source, read: (path) => (path === '/app/.env' ? { error } : source.read(path)) }));
  assert.deepEqual(failing('EISDIR'), []);
  assert.deepEqual(failing('EACCES'), ['error /app/.env: the file cannot be read: EACCES']);
});

test('x-troupe is interpolated and merged, and other extensions are dropped', () => {
  const project = projectOf(
    {
      'compose.yaml': `x-troupe: {a: $V, list: [1], off: false}\nx-other: 1\n${serviceWith('x-troupe: {a: 0, b: 1, c: null}, x-other: 1')}`,
      'compose.override.yaml': 'x-troupe: {list: [2]}\nservices: {a: {x-troupe: {b: !reset null, d: ""}}}',
    },
    { variables: { V: 'v' } },
  );
  assert.deepEqual(project['x-troupe'], { a: 'v', list: [1, 2], off: false });
  assert.deepEqual(project.services.a['x-troupe'], { a: 0, c: null, d: '' });
  assert.doesNotMatch(JSON.stringify(project), /x-other/);
});

test('keys that the model does not type stay in the result', () => {
  const { services, models } = projectOf(
    `${serviceWith('blkio_config: {weight: 5}, models: [m], build: {ssh: [default]}, deploy: {update_config: {order: start-first}}')}models: {m: {model: x}}`,
  );
  const { blkio_config, build, deploy } = services.a;
  assert.deepEqual(
    [blkio_config, build.ssh, deploy, models],
    [{ weight: 5 }, { default: '' }, { update_config: { order: 'start-first' } }, { m: { model: 'x' } }],
  );
});

test('where Compose loses what a file plainly says, it is kept', () => {
  const { environment } = projectOf(
    {
      'compose.yaml': serviceWith('environment: [GONE=1, x-key=2], env_file: e'),
      'compose.override.yaml': 'services: {a: {environment: {GONE: !reset null}}}',
      e: 'LAST',
    },
    { variables: { LAST: '3' } },
  ).services.a;
  assert.deepEqual(environment, { 'x-key': '2', LAST: '3' });
});

test('the names of JavaScript are ordinary names', () => {
  const { services, volumes } = projectOf({
    'compose.yaml': `services:
  __proto__: {image: "i$constructor", environment: {__proto__: a}, env_file: e, volumes: ["__proto__:/x"]}
  constructor: {extends: __proto__, links: [__proto__], x-troupe: {__proto__: {polluted: true}}}
volumes: {__proto__: }`,
    e: 'toString=b\nvalueOf\n',
  });
  assert.deepEqual(Object.keys(services), ['__proto__', 'constructor']);
  assert.equal(JSON.stringify(services.constructor.environment), '{"toString":"b","__proto__":"a"}');
  assert.equal(JSON.stringify(volumes), '{"__proto__":{"name":"app___proto__"}}');
  assert.equal(({} as any).polluted, undefined);
  for (const keys of [
    'constructor: 1',
    'depends_on: [constructor]',
    'networks: [__proto__]',
    'extends: toString',
  ])
    assert.equal(load(serviceWith(keys)).project, undefined, keys);
});

test("other manifests still refuse Compose's tags", () => {
  for (const text of ['a: !reset null', 'a: !override [1]', 'a: !override {b: 1}'])
    assert.ok([...parseDocuments(text)][0] instanceof SyntaxFault, text);
});

test.run();
