/** SEED and SEEDS choose other generated projects. COMPOSE_SAMPLES names a folder of real ones, each in its own. */
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { generateProject } from '../../support/compose/generate.ts';
import { compareWithCompose } from '../../support/compose/oracle.ts';
import { serviceWith } from '../../support/compose/projects.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('reading Compose files as Compose does', { needs: ['compose'] });

const [first, count] = [Number(process.env.SEED ?? 1), Number(process.env.SEEDS ?? 150)];

test('a generated project is read the same, or refused by both', {
  timeoutMs: 60_000 + count * 500,
}, (context) => {
  const verdicts = { read: 0, refused: 0 };
  for (let seed = first; seed < first + count; seed++) {
    const { folder, files, call } = generateProject(seed);
    const inFolder = Object.entries(files).map(([name, text]) => [join(folder, name), text]);
    try {
      verdicts[compareWithCompose(join(tempDir(context, Object.fromEntries(inFolder)), folder), call)]++;
    } catch (cause) {
      throw new Error(`Seed ${seed} is read otherwise: ${JSON.stringify({ call, files }, null, 2)}`, {
        cause,
      });
    }
  }
  if (count >= 100)
    assert.ok(verdicts.read > count / 2 && verdicts.refused > count / 10, JSON.stringify(verdicts));
});

test('so are the forms that the generator leaves out', (context) => {
  const forms = {
    read: [
      'volumes: ["/a:/x", "/b:/y", "/c:/x", "v:/d", "c:/x:/z"]',
      'profiles: [""]',
      'gpus: all',
      'environment: {a: !!str 010, b: !override 010, c: -0, d: ._5}',
      'labels: {a: "${U:-{{a}}}", b: "${HOME:-{{a}}}", c: "${U:-{}x"}',
      'mem_limit: 1e9',
      '<<: {ports: [80]}, ports: !reset []',
      'build: {dockerfile_inline: FROM x}',
      'scale: 2, deploy: {mode: replicated}',
    ],
    refused: [
      'image: twice',
      'security_opt: [a, a]',
      'environment: ["A =1"]',
      'container_name: ab, scale: 2',
    ],
  };
  for (const [verdict, cases] of Object.entries(forms)) {
    for (const keys of cases)
      assert.equal(
        compareWithCompose(tempDir(context, { 'compose.yaml': serviceWith(keys) })),
        verdict,
        keys,
      );
  }
});

test('a tag in an including file bears on the keys of a service, and not on the whole', (context) => {
  const included = 'services: {a: {image: i, user: u, ports: [2]}}';
  for (const own of ['!reset null', '!override {image: k}', '{user: !reset null, ports: !override [1]}']) {
    const files = { 'compose.yaml': `include: [i.yaml]\nservices: {a: ${own}}`, 'i.yaml': included };
    assert.equal(compareWithCompose(tempDir(context, files)), 'read', own);
  }
});

test("a line of .env sees Compose's own variables further down, and no others", (context) => {
  const files = {
    'compose.yaml': serviceWith('user: $A'),
    '.env': 'A=$COMPOSE_PROJECT_NAME$B\nB=b\nCOMPOSE_PROJECT_NAME=n\n',
  };
  assert.equal(compareWithCompose(tempDir(context, files)), 'read');
});

const samples = process.env.COMPOSE_SAMPLES;
if (samples) {
  test('real projects are read the same', () => {
    const folders = readdirSync(samples, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    assert.ok(folders.length > 0);
    for (const { name } of folders) {
      const folder = join(samples, name);
      const found = readdirSync(folder).find((file) => /^(docker-)?compose\.ya?ml$/.test(file));
      assert.equal(compareWithCompose(folder, { found }), 'read', name);
    }
  });
}

test.run();
