import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { accepted, read, refused, warned } from '../../support/manifests/read.ts';

const test = suite('application manifests');

/** The container's further fields start on line 6. */
const app = (fields = '', top = '') =>
  `name: web\nspec:\n  containers:\n    - name: main\n      image: nginx\n${fields.replaceAll(/^(?=.)/gm, '      ')}\n${top}`;
const container = async (fields, variables = {}) => (await accepted(app(fields), variables)).containers[0];
const own = (env) => env.filter(({ name }) => !name.startsWith('SYNPSE_'));

test('every field of a container is read', async () => {
  const { env, ...spec } = await container(`entrypoint: [/init, --]
command: serve
args: [--port, 80]
env: [{ name: B, fromSecret: token }, { name: A, value: a }]
secrets: [{ name: cert, filepath: /etc/cert.pem }]
files: [{ filepath: /etc/motd, contents: "hello\\n" }]
ports: [8080, 53:53/udp, "127.0.0.1:81:80"]
volumes: [/srv:/srv:ro, cache:/cache]
volumeDriver: local
mount:
  - { type: bind, source: /a, target: /a, readOnly: true, bindOptions: { propagation: rslave }, tmpfsOptions: { mode: 1 } }
  - { type: tmpfs, target: /tmp, tmpfsOptions: { sizeBytes: 1024, mode: 01777 } }
  - { source: nfs, target: /nfs, volumeOptions: { noCopy: true, driverConfig: { name: local, options: { type: nfs } } } }
networkMode: isolated
hostname: front
privileged: true
capAdd: [NET_ADMIN]
capDrop: [ALL]
securityOpt: [no-new-privileges]
sysctl: { net.core.somaxconn: 1024 }
ulimit: { nproc: 64, nofile: 1024:4096 }
devices: [{ hostPath: /dev/ttyUSB0 }, { hostPath: /dev/video1, containerPath: /dev/video0 }]
gpus: all
user: 1000:100
workDir: /srv
memoryHardLimit: 256
shmSize: 1048576
forcePull: true
imagePullTimeout: 1m30s
restartPolicy: { name: on-failure, maximumRetryCount: 3 }
auth: { username: me, fromSecret: login, serverAddress: registry.example.com, email: me@example.com }
logging: { type: syslog, config: { tag: web } }
healthCheck: { http: { port: 80, path: /ready }, interval: 2s, retries: 5, startPeriod: 1m }
stopGracePeriod: 3s`);
  assert.equal(own(env), [
    { name: 'A', value: 'a' },
    { name: 'B', fromSecret: 'token' },
  ]);
  assert.equal(spec, {
    name: 'main',
    image: 'nginx:latest',
    entrypoint: ['/init', '--'],
    args: ['serve', '--port', '80'],
    secrets: [{ name: 'cert', path: '/etc/cert.pem' }],
    files: [{ path: '/etc/motd', contents: 'hello\n' }],
    networkMode: 'isolated',
    forcePull: true,
    pullTimeoutMs: 90_000,
    restartPolicy: { name: 'on-failure', maximumRetryCount: 3 },
    auth: {
      username: 'me',
      fromSecret: 'login',
      serverAddress: 'registry.example.com',
      email: 'me@example.com',
    },
    healthCheck: {
      probe: { kind: 'http', port: 80, path: '/ready' },
      intervalMs: 2000,
      retries: 5,
      startPeriodMs: 60_000,
    },
    stopGraceMs: 3000,
    options: {
      ports: [
        { hostPort: 8080, containerPort: 8080, protocol: 'tcp' },
        { hostPort: 53, containerPort: 53, protocol: 'udp' },
        { hostIp: '127.0.0.1', hostPort: 81, containerPort: 80, protocol: 'tcp' },
      ],
      volumes: ['/srv:/srv:ro', 'cache:/cache'],
      volumeDriver: 'local',
      mounts: [
        { type: 'bind', source: '/a', target: '/a', readOnly: true, bindOptions: { propagation: 'rslave' } },
        { type: 'tmpfs', target: '/tmp', readOnly: false, tmpfsOptions: { sizeBytes: 1024, mode: 0o1777 } },
        {
          type: 'volume',
          source: 'nfs',
          target: '/nfs',
          readOnly: false,
          volumeOptions: { noCopy: true, driverConfig: { name: 'local', options: { type: 'nfs' } } },
        },
      ],
      hostname: 'front',
      privileged: true,
      capAdd: ['NET_ADMIN'],
      capDrop: ['ALL'],
      securityOpt: ['no-new-privileges'],
      sysctls: { 'net.core.somaxconn': '1024' },
      ulimits: [
        { name: 'nofile', soft: 1024, hard: 4096 },
        { name: 'nproc', soft: 64, hard: 64 },
      ],
      devices: [
        { hostPath: '/dev/ttyUSB0', containerPath: '/dev/ttyUSB0' },
        { hostPath: '/dev/video1', containerPath: '/dev/video0' },
      ],
      gpus: 'all',
      user: '1000:100',
      workDir: '/srv',
      memoryBytes: 256 * 2 ** 20,
      shmBytes: 2 ** 20,
      logging: { driver: 'syslog', config: { tag: 'web' } },
    },
  });
});

test('numbers and booleans keep their text', async () => {
  const { args, env } = await container(
    'args: [1.10, 0755, yes, no, 1e3, 0x1F, true, 53:53, 12345678901234567890, ""]\nenv: [{ name: V, value: 1.10 }]',
  );
  assert.equal(args, [
    '1.10',
    '0755',
    'yes',
    'no',
    '1e3',
    '0x1F',
    'true',
    '53:53',
    '12345678901234567890',
    '',
  ]);
  assert.equal(own(env), [{ name: 'V', value: '1.10' }]);
  assert.equal((await container('restartPolicy: { name: no }')).restartPolicy, { name: 'no' });
});

test('writing a default, an empty map or null is the same as leaving it out', async () => {
  const said = app(
    'restartPolicy: {}\nprivileged: false\nargs: []\nports:\nauth: { username: "", password: "" }\nlogging: {}\nmemoryHardLimit: 0\nnetworkMode: ""\ngpus: ""\ncommand: ""\nstopGracePeriod: 10s',
    'scheduling: { type: AllDevices, selectors: {} }\ndescription:\ntype: container',
  ).replace('nginx', 'nginx:latest');
  assert.is(
    JSON.stringify(await accepted(said)),
    JSON.stringify(await accepted(app('', 'scheduling: { type: AllDevices }'))),
  );
});

test('a tag is added only where there is none', async () => {
  const digest = `nginx@sha256:${'a'.repeat(64)}`;
  for (const [written, image] of [
    ['localhost:5000/a/b', 'localhost:5000/a/b:latest'],
    ['a:1.10', 'a:1.10'],
    [digest, digest],
  ]) {
    assert.is((await accepted(app().replace('nginx', written))).containers[0].image, image);
  }
});

test('scheduling takes its type from what it selects', async () => {
  const scheduling = (text) => app('', `scheduling: ${text}`);
  assert.is((await accepted(app())).scheduling, undefined);
  assert.equal((await accepted(scheduling('{ selectors: { rack: 1 } }'))).scheduling, {
    type: 'Conditional',
    selectors: { rack: '1' },
    devices: [],
  });
  assert.is((await warned(scheduling('{}'), /matches no device/)).scheduling.type, 'NoDevices');
  assert.is(
    (await warned(scheduling('{ type: NoDevice }'), /read as "NoDevices"/)).scheduling.type,
    'NoDevices',
  );
  await warned(scheduling('{ type: Conditional }'), /matches no device/);
  await refused(scheduling('{ type: AllDevice }'), /scheduling.type: .*did you mean "AllDevices"/);
});

test('odd but harmless things are accepted, with a warning where they may be a slip', async () => {
  assert.equal(
    own((await warned(app('env:\n  - name: A\n    value: # to do'), /:8:11: .*no value/)).containers[0].env),
    [{ name: 'A', value: '' }],
  );
  await warned(app('enviroment: []\nx-note: mine'), /:6:7: spec.containers\[0\].enviroment: unknown field/);
  await warned(app('args: [“--fast”]'), /curly quotes/);
  await warned(app('privilged: true'), /did you mean "privileged"/);
  assert.equal((await warned(app('command: sleep 60'), /one word/)).containers[0].args, ['sleep 60']);
  assert.equal((await container('networkMode: host\nports: [80]')).options, {});
  assert.is((await accepted(app().replace('web', 'PiHole'))).name, 'PiHole');
});

test('each mistake is refused with its line and field', async () => {
  const mistakes: [string, RegExp][] = [
    ['args:\n  - --from\n  - # fill in', /^m.yaml:8:\d+: spec.containers\[0\].args\[1\]: has no value/],
    ['env: [{ name: A, value: a, fromSecret: s }]', /env\[0\]: has both/],
    ['env: { A: b }', /env: must be a list/],
    ['env: [A=b]', /env\[0\]: must be a map with keys such as name and value/],
    ['env: [{ name: A, value: "a\\0b" }]', /NUL/],
    ['args: [{{ .x }}]', /quote a value that starts with "\{\{"/],
    ['networkMode: hots', /^m.yaml:6:7: .*did you mean "host"/],
    ['ports: [70000]', /ports\[0\]: must read/],
    ['ports: [80:81, 80:82]', /ports\[1\]: host port 80\/tcp is published twice/],
    ['volumes: [./data:/data]', /has no folder for "\.\/data"/],
    ['volumes: [data/x:/data]', /absolute path, .* or a volume/],
    ['volumes: [/data]', /source:\/target/],
    ['volumes: [/a:/data/]\nfiles: [{ filepath: /data }]', /files\[0\]: "\/data" is mounted twice/],
    ['mount: [{ type: bind, target: /a }]', /mount\[0\].source/],
    ['ulimit: { nofile: 2:1 }', /soft at most hard/],
    ['memoryHardLimit: 5', /at least 6/],
    ['memoryHardLimit: 512m', /whole number/],
    ['privileged: maybe', /true or false/],
    ['stopGracePeriod: 10', /with its unit/],
    ['imagePullTimeout: 30d', /at most 24d/],
    ['restartPolicy: { name: always, maximumRetryCount: 2 }', /on-failure/],
    ['healthCheck: { tcp: 80, command: [x] }', /exactly one/],
    ['healthCheck: { http: "http://example.com/" }', /healthCheck.http/],
    ['sysctl: { __proto__: 1 }', /reserved/],
    ['args: ["${A:?x}"]', /the form \$\{VAR:\?…\} is not supported/],
  ];
  for (const [fields, pattern] of mistakes) await refused(app(fields), pattern);
  await refused(
    app().replace('image', 'imgae'),
    /^m.yaml:5:7: spec.containers\[0\].imgae: unknown field; did you mean "image"\?$/,
  );
  await refused(
    `${app()}    - { name: Main, image: nginx }`,
    /:7:\d+: spec.containers\[1\].name: "Main" is already used on line 4/,
  );
  await refused(app().replace('nginx', 'Nginx'), /not a valid image name/);
  await refused(app().replace('web', '../web'), /^m.yaml:1:1: name: must start/);
  await refused(app('', 'type: systemd'), /systemd applications are not supported/);
  await refused('name: web\nspec: { execs: [{ name: kiosk }] }', /execs\[0\].command: is required/);
  await refused('services: { web: { image: nginx } }', /Compose/);
});

test('a health check may be written in short', async () => {
  const probe = async (text) => (await container(`healthCheck: { ${text} }`)).healthCheck.probe;
  for (const http of ['8080/ok', '":8080/ok"', '"http://localhost:8080/ok"', '{ port: "8080", path: ok }']) {
    assert.equal(await probe(`http: ${http}`), { kind: 'http', port: 8080, path: '/ok' });
  }
  assert.equal(await probe('tcp: 5432'), await probe('tcp: { port: 5432 }'));
  assert.equal(await probe('command: test -f /ok'), {
    kind: 'command',
    command: ['/bin/sh', '-c', 'test -f /ok'],
  });
});

test('a host process has a command, arguments and an environment', async () => {
  const { execs, rollback } = await accepted(
    'name: kiosk\nspec:\n  rollback: true\n  execs: [{ name: ui, command: firefox, args: [--kiosk], env: [{ name: DISPLAY, value: ":0" }] }]',
  );
  assert.equal(
    [execs[0].args, own(execs[0].env), rollback],
    [['firefox', '--kiosk'], [{ name: 'DISPLAY', value: ':0' }], true],
  );
});

test('device variables are substituted under spec only, and inherited', async () => {
  const variables = { TAG: '1.10', MIB: '64', ODD: '*a: #b ${TAG}', TZ: 'UTC' };
  const manifest = app(
    'memoryHardLimit: ${MIB}\nargs:\n  - ${ODD}\n  - ${SYNPSE_APPLICATION_ID}\nenv: [{ name: TZ, value: CET }]',
    'description: ${TAG}',
  );
  const spec = await accepted(manifest.replace('nginx', 'nginx:${TAG}'), variables);
  const [{ image, args, env, options }] = spec.containers;
  assert.equal(
    [spec.description, image, args, options.memoryBytes],
    ['${TAG}', 'nginx:1.10', [variables.ODD, 'web'], 64 * 2 ** 20],
  );
  assert.equal(Object.fromEntries(own(env).map(({ name, value }) => [name, value])), {
    ...variables,
    TZ: 'CET',
  });
  assert.equal((await warned(app('args: ["a${PATH}b"]'), /variable PATH is not set/)).containers[0].args, [
    'ab',
  ]);
});

test('no message quotes a password, however it is miswritten', async () => {
  const passwords = [
    '*hunter2',
    '!hunter2',
    '@hunter2',
    '|hunter2',
    '>hunter2',
    '"hunter2',
    '"\\hunter2"',
    "'a'hunter2",
    '${hunter2',
    '${hunter2}',
    '${a/hunter2}',
    '[hunter2]',
    '{hunter2}',
    'hunter2: x',
    '%hunter2',
    '&hunter2 *hunter2',
    ']hunter2',
    'hunter2\n  fromSecret: s',
  ];
  for (const password of passwords) {
    const { problems } = await read(app(`auth:\n  password: ${password}`));
    assert.ok(problems.length > 0, password);
    assert.not.match(JSON.stringify(problems), 'unter2');
  }
});

test.run();
