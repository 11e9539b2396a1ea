import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse, stringify } from 'yaml';
import { readManifestFile } from '../../../adapters/manifests/index.ts';
import { accepted, read, refused } from '../../support/manifests/read.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('manifests as people save them');

const APPLICATION = `name: web
description: Café ☕
spec:
  containers:
    - name: main
      image: nginx:1
      memoryHardLimit: 64
      privileged: true
      ports:
        - 8080
      sysctl:
        b: 1
        a: 2
      files:
        - filepath: /etc/mon café.conf
          contents: |
            one
            two
`;

const PIPELINE = `apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata:
  name: lines
spec:
  tasks:
    - name: count
      inputs:
        - name: src
          typeRef: text
          minSequenceLength: 2
      outputs:
        - name: out
          typeRef: text
      executor:
        image: busybox
        securityContext:
          runAsUser: 1000
        args:
          - |
            echo é
            echo {{ .outputs.out.path }}
  links:
    - name: again
      sourceRef: count/out
      destinationRef: count/src
  types:
    - name: text
      protocol: File
`;

const utf16 = (text) => Buffer.from(text, 'utf16le');
const reversed = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;

const WAYS = {
  'a byte-order mark': (text) => `\ufeff${text}`,
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  'bare CR': (text) => text.replaceAll('\n', '\r'),
  'UTF-16 as Notepad writes it': (text) => utf16(`\ufeff${text.replaceAll('\n', '\r\n')}`),
  'UTF-16 big-endian': (text) => utf16(`\ufeff${text}`).swap16(),
  'document markers and comments': (text) => `# top\n---\n---\n${text}...\n---\n# end\n`,
  'a YAML 1.1 directive': (text) => `%YAML 1.1\n---\n${text}`,
  'everything indented': (text) => text.replaceAll(/^(?=.)/gm, '  '),
  'JSON with tabs': (text) => JSON.stringify(parse(text), undefined, '\t'),
  'JSON on one line, in an array': (text) => JSON.stringify([parse(text)]),
  'a kubectl List': (text) => stringify({ apiVersion: 'v1', kind: 'List', items: [parse(text)] }),
  'every value quoted': (text) => JSON.stringify(parse(text, { schema: 'failsafe' })),
  'keys in another order': (text) => stringify(parse(text, reversed)),
};

for (const [way, save] of Object.entries(WAYS)) {
  test(`${way} reads the same as a clean file`, async () => {
    for (const clean of [APPLICATION, PIPELINE]) {
      const { specs, problems } = await read(save(clean));
      assert.equal(problems, []);
      assert.is(JSON.stringify(specs), JSON.stringify([await accepted(clean)]));
    }
  });
}

test('anchors and merge keys read the same as what they stand for', async () => {
  const merged = `x-a: &a { image: nginx, user: a, args: &args [1.10] }
x-b: &b { user: b, hostname: b }
name: web
spec:
  containers:
    - { name: one, <<: [*a, *b] }
    - { image: redis, <<: *a, name: two, entrypoint: *args }`;
  const spelled = `name: web
spec:
  containers:
    - { name: one, image: nginx, user: a, hostname: b, args: ["1.10"] }
    - { name: two, image: redis, user: a, args: ["1.10"], entrypoint: ["1.10"] }`;
  assert.equal((await read(merged)).problems, []);
  assert.equal(await accepted(merged), await accepted(spelled));
});

test('one bad document affects itself alone', async () => {
  for (const bad of ['name: db\nspec: 5\n', 'name: db\n  spec: [\n', 'a: *nowhere\n']) {
    const { specs, problems } = await read(`${APPLICATION}---\n${bad}---\n\ufeff${PIPELINE}`);
    assert.equal([specs.map(({ name }) => name), problems.length], [['web', 'lines'], 1]);
    assert.ok([20, 21].includes(problems[0].line!));
  }
  const { specs, problems } = await read(
    `${APPLICATION}---\n${PIPELINE}---\n${APPLICATION.replace('web', 'WEB')}`,
  );
  assert.equal(
    specs.map(({ name }) => name),
    ['lines'],
  );
  assert.equal(
    [problems[0].document, problems[0].message],
    ['WEB', 'application "web" is already declared on line 1'],
  );
});

test('what cannot be read is refused with its cause', async () => {
  await refused(
    Buffer.from(APPLICATION.replace('☕', ''), 'latin1'),
    /^m.yaml:2: the file is not valid UTF-8/,
  );
  await refused(Buffer.from([0xff, 0xfe, 0, 0, 0x61, 0, 0, 0]), /UTF-32/);
  await refused(utf16(APPLICATION), /^m.yaml:1: .*UTF-16 without a byte-order mark; save it as UTF-8/);
  await refused(`${APPLICATION}\0\0\0`, /NUL/);
  await refused('# only a comment\n', /empty/);
  await refused(APPLICATION.replace('  containers', '\tcontainers'), /^m.yaml:4:.*not tabs/);
  await refused(APPLICATION + APPLICATION, /^m.yaml:19:1: the key "name" stands twice.*"---"/);
  await refused(`<<<<<<< HEAD\n${APPLICATION}=======\n`, /merge conflict/);
  await refused('a: &a [*a]', /no anchor/);
  await refused(`\`\`\`yaml\n${APPLICATION}\`\`\`\n`, /Markdown code fence/);
  await refused(APPLICATION.replace('name: web', 'name:\u00a0web'), /^m.yaml:1:.*no-break spaces/);
  await refused('just some text', /not a manifest/);
});

test('a path with spaces and accents is read, and a missing one is named', async (context) => {
  const folder = tempDir(context, { 'mes données/café 1.yaml': APPLICATION });
  const { bytes } = await readManifestFile(join(folder, 'mes données/café 1.yaml'));
  assert.is(Buffer.from(bytes).toString(), APPLICATION);
  assert.match(
    await readManifestFile(join(folder, 'no.yaml')).catch(String),
    /no\.yaml: there is no such file/,
  );
});

test('each limit refuses by name within a heap of 256 MB', (context) => {
  const laughs = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`);
  const files = {
    'limit of 4 MiB': `# ${'x'.repeat(5 * 2 ** 20)}`,
    'limit of 64 levels': '['.repeat(2 ** 21),
    'deeper than the limit': Array.from({ length: 70 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}]`)
      .join('\n')
      .replace('*a0', 'x'),
    'aliases expand past': `a0: &a0 x\n${laughs.join('\n')}`,
    '100,000 values or 4 MiB': `a: &a ${'x'.repeat(2 ** 20)}\nb: [${'*a,'.repeat(1000)}]`,
    'YAML tokens': `[${'1,'.repeat(2_000_000)}]`,
    'too many syntax errors': '- ]\n'.repeat(900_000),
    'syntax errors, starting here': `a: "${'\\q'.repeat(2_000_000)}"`,
    'limit of 2,048 ports': `name: a\nspec: { containers: [{ name: a, image: a, ports: [${'1-65535,'.repeat(5000)}] }] }`,
    'too many problems': 'a\n---\n'.repeat(5000),
  };
  const folder = tempDir(context, files);
  const script = `
    import { manifestReader } from ${JSON.stringify(new URL('../../../assembly/task-types.ts', import.meta.url))};
    import { readManifestFile } from ${JSON.stringify(new URL('../../../adapters/manifests/index.ts', import.meta.url))};
    for (const path of process.argv.slice(1)) {
      console.log((await manifestReader.read(await readManifestFile(path), {})).problems.at(-1).message);
    }`;
  const paths = Object.keys(files).map((name) => join(folder, name));
  const flags = ['--max-old-space-size=256', '--import', import.meta.resolve('tsx'), '--input-type=module'];
  const { stdout, stderr } = spawnSync(process.execPath, [...flags, '-e', script, ...paths], {
    encoding: 'utf8',
  });
  const messages = stdout.split('\n');
  Object.keys(files).forEach((limit, index) =>
    assert.match(messages[index] ?? '', limit, `${limit}: ${stdout}${stderr}`),
  );
});

test('a large valid manifest is not refused', async () => {
  const contents = 'line\n'.repeat(600_000);
  const spec = await accepted({
    name: 'big',
    spec: { containers: [{ name: 'c', image: 'a', files: [{ filepath: '/f', contents }] }] },
  });
  assert.ok(spec.containers[0].files[0].contents === contents);
});

test.run();
