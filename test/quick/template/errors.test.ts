import assert from 'node:assert/strict';
import { Unavailable } from '../../../machines/kit/errors.ts';
import {
  parseTemplate,
  renderTemplate,
  TEMPLATE_LIMITS,
  taskData,
} from '../../../machines/template/index.ts';
import { suite } from '../../support/suite.ts';
import { DATA, readUri, TASK } from '../../support/template/world.ts';

const render = (text: string, data: unknown = { ...DATA, task: taskData(TASK) }) =>
  renderTemplate(text, data, readUri);

const test = suite('template errors and limits');

test('a parse error names its line, column and cause', () => {
  for (const [text, line, column, reason] of [
    ['a\n😀 {{ toJson . }}', 2, 6, /^there is no function toJson; .*readURIAsText/],
    ['x {{range .a}}\n{{if .}}{{end}}', 1, 3, /^this {{range}} has no {{end}}/],
    ['{{.a}} {{.b', 1, 8, /never closed/],
    ['{{print (len .a}}', 1, 9, /this \( is never closed/],
    ['{{.inputs.my-file.path}}', 1, 13, /index MAP "a-b"/],
    ["{{eq .a 'abc'}}", 1, 9, /strings take double quotes/],
    ['{{$file}}', 1, 3, /\$file is not declared/],
    ['{{"\\q"}}', 1, 3, /\\q is not an escape/],
  ] as const) {
    assert.throws(() => parseTemplate(text), { name: 'TemplateError', line, column, reason }, text);
  }
});

test('a rendering error names its line, column and cause', async () => {
  for (const [text, message] of [
    [
      '\n {{.inputs.src.path}}',
      /line 2, column 4: \.inputs\.src is a list, so it has no field path; use range or index/,
    ],
    ['{{.inputs.scr.path}}', /column 3: \.inputs\.scr is a missing value/],
    ['{{.task.name}}', /no field name; the fields are Name, Type, Outputs/],
    ['{{print (index .inputs.src 2)}}', /column 10: index 2 is out of range for a list of length 2/],
    ['{{lt 1 "a"}}', /cannot compare an int with a string/],
    ['{{len 1 2}}', /len has the wrong number of arguments: it takes 1, not 2/],
  ] as const) {
    await assert.rejects(render(text), { name: 'TemplateError', message }, text);
  }
});

test('an error of the reader passes through unchanged', async () => {
  const outage = new Unavailable('the store is away');
  for (const name of ['readURI', 'readURIAsText']) {
    const rendering = renderTemplate(`{{range 1}}{{${name} "x" | len}}{{end}}`, {}, () =>
      Promise.reject(outage),
    );
    await assert.rejects(rendering, (error) => error === outage);
  }
});

test('a payload is read only if the template reaches it', async () => {
  const asked: string[] = [];
  const text = '{{if 0}}{{readURI "a"}}{{end}}{{or 1 (readURI "b")}}{{readURIAsText "é"}}';
  const output = await renderTemplate(text, {}, async (uri) => Buffer.from(String(asked.push(uri))));
  assert.deepEqual([output, asked], ['11', ['é']]);
});

test('only own keys count, whatever their names', async () => {
  const data: unknown = JSON.parse('{"__proto__":"own","constructor":{"name":"mine"}}');
  assert.equal(
    await render('{{.__proto__}} {{.constructor.name}} {{.valueOf}}', data),
    'own mine <no value>',
  );
  const task = taskData({ Options: data });
  assert.equal(await render('{{.Options.__proto__}}[{{.Options.valueOf}}]', task), 'own[]');
});

test('what a task leaves unwritten is empty, and has no fields', async () => {
  const task = taskData({ Service: null, Options: null });
  assert.equal(await render('{{if not .Service}}none{{end}}[{{.Options.url}}]', task), 'none[]');
  await assert.rejects(render('{{.Service.Ports}}', task), /no field Ports/);
});

const doubled = (seed: string, times: number) =>
  `{{$s := "${seed}"}}{{range ${times}}}{{$s = print $s $s}}{{end}}`;

for (const [what, text, limit] of [
  ['an endless loop', '{{range 9223372036854775807}}{{end}}', /1000000 steps/],
  ['endless recursion', '{{define "a"}}{{template "a"}}{{end}}{{template "a"}}', /depth limit of 100/],
  [
    'recursion inside deep controls',
    `{{block "a" 1}}${'{{if 1}}'.repeat(98)}{{template "a"}}${'{{end}}'.repeat(99)}`,
    /depth limit/,
  ],
  ['deep parentheses', `{{${'('.repeat(100_000)}}}`, /nesting exceeds the limit of 100/],
  ['deep controls', '{{if 1}}'.repeat(100_000), /nesting exceeds the limit of 100/],
  ['too many variables', '{{$a := 1}}'.repeat(300), /limit of 256/],
  ['a huge template', 'x'.repeat(TEMPLATE_LIMITS.length + 1), /1048576 characters/],
  ['a huge output', `{{range 100000}}${'x'.repeat(1000)}{{end}}`, /16 MiB/],
  ['a string that keeps doubling', doubled('x', 64), /16 MiB|steps/],
  ['a width on every item of a list', '{{printf "%999999v" $}}', /16 MiB/],
  ['repeated work on a long string', `${doubled('x', 20)}{{range 100000}}{{$n := eq $s $s}}{{end}}`, /steps/],
  ['a huge format', `${doubled('%.1[1]e', 20)}{{printf $s 5e-324}}`, /steps/],
] as const) {
  test(`${what} is refused by the limit's name`, () =>
    assert.rejects(render(text), { name: 'TemplateError', message: limit }));
}

test('a payload at the size limit renders, and one byte more does not', async () => {
  const ofSize = (size: number) =>
    renderTemplate('{{readURIAsText "x"}}', {}, async () => Buffer.alloc(size, 'a'));
  assert.equal((await ofSize(TEMPLATE_LIMITS.bytes)).length, TEMPLATE_LIMITS.bytes);
  await assert.rejects(ofSize(TEMPLATE_LIMITS.bytes + 1), /16 MiB/);
});

test('a literal as long as a template may be is read whole', async () => {
  assert.equal(await render(`{{len "${'a\\n'.repeat(300_000)}"}}`), '600000');
});

test('data that contains itself is refused', async () => {
  const data: Record<string, unknown> = {};
  data.self = data;
  await assert.rejects(render('{{.}}', data), { name: 'TemplateError', message: /data's nesting/ });
});

test.run();
