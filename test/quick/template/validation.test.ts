import assert from 'node:assert/strict';
import { manifestReader } from '../../../assembly/task-types.ts';
import { suite } from '../../support/suite.ts';
import { manifestOf } from '../../support/tasks/manifest.ts';

const test = suite('what validate makes of templates');

async function errorsOf(task: object) {
  const tasks = [
    { name: 'drop', type: 'FileDrop' },
    { name: 'step', inputs: [{ name: 'in', from: 'drop' }], ...task },
  ];
  const { problems } = await manifestReader.read({
    file: 'p.json',
    bytes: Buffer.from(manifestOf('p', tasks)),
  });
  return problems
    .flatMap(({ severity, field, message }) => (severity === 'error' ? `${field}: ${message}` : []))
    .join('\n');
}

const running = (executor: object, fileName?: string) =>
  errorsOf({ outputs: [{ name: 'out', fileName }], executor: { image: 'busybox', ...executor } });

test('a name, key or payload is refused as shell text, however it gets there', async () => {
  for (const way of [
    '{{.name}}',
    '{{.keys.k | printf "%q"}}',
    '{{.inputs.in.name}}',
    '{{index .inputs "in" "keys" "k"}}',
    '{{index .inputs.in (print "na" "me")}}',
    '{{.inputs.in}}',
    '{{.}}',
    '{{$in := .inputs.in}}{{$in.name}}',
    '{{with .keys}}{{.k}}{{end}}',
    '{{range $k, $v := .keys}}{{$v}}{{end}}',
    '{{range .inputs.in}}{{.}}{{end}}',
    '{{$a := 1}}{{$b := 1}}{{range 3}}{{$a}}{{$a = $b}}{{$b = $.name}}{{end}}',
    '{{define "t"}}{{.name}}{{end}}{{template "t" .}}',
    '{{or .name "x"}}',
    '{{slice .name 1}}',
    '{{readURIAsText "data:,x"}}',
  ]) {
    assert.match(
      await running({ command: ['sh', '-c', way] }),
      /command\[2\]: prints .* sh runs as code.*"\$name"/,
      way,
    );
    assert.equal(await running({ command: ['sh', '-c', 'echo "$1"', 'sh', way, `--x=${way}`] }), '', way);
  }
});

test('code is known by its program, or by its own text', async () => {
  const name = '{{.name}}';
  for (const executor of [
    { command: [name] },
    { command: ['/bin/bash', '-euo', 'pipefail', '-c', '--', name] },
    { command: ['timeout', '5', 'sh', '-ec'], args: [name] },
    { args: ['-c', name] },
    { command: ['python3.12', '-u', '-c', name] },
    { command: ['perl', '-e', '1', '-e', name] },
    { command: ['node', `--eval=${name}`] },
    { command: ['awk', '-F', ',', name] },
    { command: ['sed', `s/a/${name}/`] },
    { command: ['psql', 'db', '-c', name] },
    { command: ['ssh', 'host', 'touch', name] },
    { command: ['mine', `touch ${name}`] },
    { command: ['mine', '{{printf "a;%s" .name}}'] },
  ])
    assert.match(await running(executor), /prints a name into/, JSON.stringify(executor));
  for (const command of [
    ['grep', '-c', name],
    ['python3', 'run.py', '-c', name],
    ['sh', 'run.sh', name],
    ['awk', '-v', `n=${name}`, '{ print n }'],
    ['jq', '--arg', 'n', name, '$n'],
    ['cp', '{{.inputs.in.path}}', `$(DIR)/{{.keys.a}}_${name}.txt`],
    [
      'sh',
      '-c',
      'cat {{with .inputs.in}}{{.path}}{{end}} {{len .name}} {{.time}} {{.window.end}} {{.outputs.out}}',
    ],
    ['sh', '-c', 'ls {{if eq .keys.k "a"}}-l{{end}} {{range $k, $_ := .keys}}{{$k}}{{end}}'],
  ])
    assert.equal(await running({ command }), '', command.join(' '));
});

test('what can never have a value may be tested, but not printed', async () => {
  for (const word of ['{{.inputs.in.nmae}}', '{{$x := .outputs.out.name}}{{print $x}}', '{{.window.begin}}'])
    assert.match(await running({ command: ['echo', word] }), /has no "/, word);
  assert.equal(
    await running({ command: ['echo', '{{if .inputs.in.x}}{{.inputs.in.x}}{{end}}{{or .inputs.in.y 1}}'] }),
    '',
  );
  assert.match(await running({ command: ['true'] }, '{{.key.a}}'), /outputs\[0\]\.fileName: .*"keys"/);
  assert.match(
    await errorsOf({ type: 'FolderSink', options: { path: 'o', fileName: '{{.nam}}' } }),
    /fileName: .*"name"/,
  );
  assert.match(
    await errorsOf({ type: 'FolderSink', options: { path: 'o', fileName: '../{{.name}}' } }),
    /below "path"/,
  );
});

test('a secret stands only in options, under a name that is written out', async () => {
  const secret = '{{secret "s"}}';
  assert.match(await running({ command: ['echo', secret] }), /only in the options/);
  assert.match(await running({ command: ['true'] }, secret), /only in the options/);
  assert.match(
    await errorsOf({ type: 'FolderSink', options: { path: 'o', fileName: secret } }),
    /never in a fileName/,
  );
  assert.match(await errorsOf({ type: 'FolderSink', options: { path: '{{secret s}}' } }), /name in quotes/);
  assert.match(await errorsOf({ type: 'REST', options: { url: '{{secret .name}}' } }), /name in quotes/);
  assert.equal(await errorsOf({ type: 'FileSplit', options: { lines: secret } }), '');
  for (const headers of ['A: Bearer ${TOKEN}', `A: $TOKEN ${secret}`, 'A: $(TOKEN)'])
    assert.match(
      await errorsOf({ type: 'REST', options: { url: secret, headers } }),
      /\{\{secret "TOKEN"\}\}/,
    );
  assert.equal(
    await errorsOf({ type: 'REST', options: { url: 'http://h/?$top=${{.keys.n}}&a={{"$"}}{X}' } }),
    '',
  );
});

test.run();
