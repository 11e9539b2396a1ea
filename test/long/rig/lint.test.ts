import { spawnSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const root = fileURLToPath(new URL('../../..', import.meta.url));
const imports = 'no-restricted-imports';

const cases: [folder: string, code: string, brokenRule?: string][] = [
  ['machines/a', "import 'xstate'; import '../errors.ts';"],
  ['machines/a', "import 'node:fs';", imports],
  ['machines/a', "void import('@grpc/grpc-js');", imports],
  ['machines/a', "import '../../actors/ports/files.ts';", imports],
  ['machines', 'export const now = Date.now();', 'no-restricted-properties'],
  ['machines', 'export const luck = Math.random();', 'no-restricted-properties'],
  ['actors/a', "import 'xstate'; import '../../machines/errors.ts'; import '../ports/files.ts';"],
  ['actors/a', "import '../../adapters/docker/index.ts';", imports],
  ['actors/a', "import 'nats';", imports],
  ['actors/a', 'setTimeout(() => {}, 1);', 'no-restricted-globals'],
  ['adapters/a', "import 'nats'; import '../shared/a.ts'; import '../../actors/ports/files.ts';"],
  ['adapters/a/deep', "import '../own.ts'; import '../../../machines/kit/errors.ts';"],
  ['adapters/a', "import '../b/index.ts';", imports],
  ['adapters/a/deep', "import '../../b/index.ts';", imports],
  ['adapters/a', "import '../../actors/root.ts';", imports],
  ['adapters/runtimes/a', "import '../shared/a.ts'; import '../../shared/a.ts'; import './deep/a.ts';"],
  ['adapters/runtimes/a/deep', "import '../own.ts'; import '../../../../actors/ports/files.ts';"],
  ['adapters/runtimes/a', "import '../b/index.ts';", imports],
  ['adapters/runtimes/a/deep', "import '../../b/index.ts';", imports],
  ['inspector', "import '../actors/ports/files.ts';"],
  ['inspector', "import '../adapters/a/index.ts';", imports],
  ['adapters/a', 'Promise.resolve(1);', 'no-floating-promises'],
  ['adapters/a', 'export type Anything = any;', 'no-explicit-any'],
  ['adapters/a', 'export function one() { return 1; }', 'explicit-function-return-type'],
  [
    'adapters/a',
    'export function f(x: 1 | 2): void { switch (x) { case 1: } }',
    'switch-exhaustiveness-check',
  ],
  ['test', 'export function same(x: any) { return x; }'],
  ['test', 'Promise.resolve(1);', 'no-floating-promises'],
];

const test = suite('the linter', { timeoutMs: 120_000 });

test.before((context) => {
  const settings = ['.oxlintrc.json', 'tsconfig.json', 'package.json', 'test/tsconfig.json'];
  const cwd = tempDir(context, {
    ...Object.fromEntries(settings.map((name) => [name, readFileSync(join(root, name))])),
    ...Object.fromEntries(cases.map(([folder, code], index) => [`${folder}/${index}.ts`, code])),
  });
  symlinkSync(join(root, 'node_modules'), join(cwd, 'node_modules'));
  const args = [
    '--type-aware',
    '--format=json',
    ...new Set(cases.map(([folder]) => folder.replace(/\/.*/, ''))),
  ];
  const { stdout } = spawnSync('node_modules/.bin/oxlint', args, { cwd, encoding: 'utf8' });
  context.findings = JSON.parse(stdout).diagnostics;
});

for (const [index, [folder, code, brokenRule]] of cases.entries()) {
  test(`${brokenRule ? 'refuses' : 'allows'} in ${folder}: ${code}`, ({ findings }) => {
    const rules = findings
      .filter((finding: any) => finding.filename === `${folder}/${index}.ts`)
      .map((finding: any) => /\((.*)\)/.exec(finding.code)?.[1]);
    assert.equal(rules, brokenRule ? [brokenRule] : []);
  });
}

test.run();
