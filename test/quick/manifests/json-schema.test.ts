import { readdirSync, readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import * as assert from 'uvu/assert';
import { parse, parseAllDocuments } from 'yaml';
import { starter } from '../../../adapters/cli/set-up/starter.ts';
import { jsonSchema, SCHEMA_KINDS } from '../../../adapters/manifests/json-schema.ts';
import { read } from '../../support/manifests/read.ts';
import { fileDrop, pipeline, shell } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the JSON Schemas');

const ajv = new Ajv({ allowUnionTypes: true });
const [application, forPipeline, taskExecutor] = SCHEMA_KINDS.map((kind) =>
  ajv.compile(jsonSchema(kind, [])),
);
const CHECKS = { Application: application, Pipeline: forPipeline, TaskExecutor: taskExecutor };

function complaints(document): string {
  const check = CHECKS[document.kind ?? 'Application'];
  return !check || check(document) ? '' : ajv.errorsText(check.errors);
}

const container = (fields) =>
  parse(`name: web\nspec: {containers: [{name: web, image: busybox, ${fields}}]}`);
const task = (fields) => pipeline('p', [fileDrop(), shell('t', 'drop', 'true', fields)]);
const asJson = (document) => JSON.parse(JSON.stringify(document));

test('accept the examples and the starters', () => {
  const examples = new URL('../../../examples/', import.meta.url);
  const files = readdirSync(examples).filter((name) => name.endsWith('.yaml'));
  const texts = files.map((name) => readFileSync(new URL(name, examples), 'utf8'));
  for (const text of [...texts, ...Object.values(starter(true)), ...Object.values(starter(false))])
    for (const document of parseAllDocuments(text, { merge: true }))
      assert.is(complaints(document.toJS()), '');
});

test('agree with the reader on what is right, and on what deserves a word', async () => {
  const right = [
    container('args: [80, true], user: 1000, ports: [8080], env: [{name: A, value: 1.10}]'),
    container('privileged: "yes", memoryHardLimit: "64", hostname: null, x-note: {any: thing}'),
    container('networkMode: "${MODE:-host}", workDir: "${DIR:-/srv}", healthCheck: {tcp: 80, interval: 5s}'),
    container('mount: [{type: tmpfs, target: /t, tmpfsOptions: {sizeBytes: 1000000}}]'),
    task({ concurrency: '4', timeout: '90s', warm: true }),
  ];
  const wrong = [
    container('imgae: x'),
    container('networkMode: overlay'),
    container('ports: 8080'),
    container('workDir: relative'),
    container('privileged: maybe'),
    { name: 'web' },
    task({ concurrency: 0 }),
    task({ snapshotPolicy: 'Newest' }),
    { ...task({}), apiVersion: 'koalja.aljabr.io/v2' },
  ];
  for (const document of [...right, ...wrong].map(asJson).entries()) {
    const [index, manifest] = document;
    const verdicts = [complaints(manifest) === '', (await read(manifest)).problems.length === 0];
    assert.equal(verdicts, [index < right.length, index < right.length], JSON.stringify(manifest));
  }
});

test('agree with the reader on the short form, the policies that group, and scripts', async () => {
  const short = (fields: string, input = '', output = '', executor = '') =>
    parse(`
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: p }
spec:
  tasks:
    - { name: watch, type: FolderWatch, options: { path: in, pattern: "{site}/{run}/{sample}.txt" } }
    - { name: other, type: FileDrop }
    - { name: split, type: FileSplit, inputs: [{ name: in, from: watch }] }
    - name: t
      inputs: [{ name: a, from: split/out }, ${input}]
      outputs: [{ name: out, ${output} }]
      executor: { image: busybox, script: 'cat "$a" > "$out"', ${executor} }
      ${fields}
`);
  const right = [
    short(''),
    short('batch: { max: 100, wait: 30s }'),
    short('join: { by: [run, sample], wait: 1d }', '{ name: b, from: other }'),
    short('group: { by: run, size: 3 }'),
    short('group: { by: run, quiet: 5m }'),
    short('gather: split'),
    short('window: { size: 1m, slide: 30s, by: site, grace: 5s, idle: 1h }'),
    short('uses: [db]', '{ name: b, from: other, keep: latest }', 'fileName: "{{.name}}.tsv"'),
    short('', '', 'each: "*.csv"'),
    short(
      '',
      '',
      '',
      'env: [{ name: T, fromSecret: lims }], volumes: ["/ref:/ref:ro"], auth: { username: me, fromSecret: login }',
    ),
    short('', '', '', 'files: [{ filepath: /run.sh, contents: "true" }]'),
  ];
  const wrong = [
    short('batch: { max: 0 }'),
    short('join: { wait: 1d }', '{ name: b, from: other }'),
    short('window: { size: 1m, grase: 5s }'),
    short('gather: [split]'),
    short('', '', '', 'volumes: [ref]'),
    short('', '', '', 'files: [{ from: run.sh }]'),
    short('', '{ name: b, from: other, keep: oldest }'),
  ];
  for (const [index, manifest] of [...right, ...wrong].entries()) {
    const { problems } = await read(manifest);
    const verdicts = [complaints(manifest) === '', problems.length === 0];
    assert.equal(
      verdicts,
      [index < right.length, index < right.length],
      JSON.stringify([manifest, problems]),
    );
  }
});

test('offer no default that the reader would refuse', () => {
  const defaults =
    JSON.stringify(SCHEMA_KINDS.map((kind) => jsonSchema(kind, []))).match(/"default":\d+/g) ?? [];
  assert.ok(defaults.includes('"default":2'));
  assert.not.ok(defaults.includes('"default":10000'), 'a duration in milliseconds');
});

test.run();
