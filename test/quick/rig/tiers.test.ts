import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';

const test = suite('the tiers of tests');

const root = fileURLToPath(new URL('../../..', import.meta.url));
const textOf = (path: string) => readFileSync(join(root, path), 'utf8');
const { scripts } = JSON.parse(textOf('package.json'));
const files = readdirSync(join(root, 'test'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => join('test', name));
const tests = files.filter((file) => file.endsWith('.test.ts'));

test('CI runs every test file but the soaks, which have a command of their own', () => {
  const inCi = [...textOf('.ci/run').matchAll(/^step npm (?:run )?(\S+)$/gm)].map(([, name]) => name);
  const tiers = [...inCi, 'soak'].flatMap((name) => /run\.ts .*?(test\/\w+)$/.exec(scripts[name])?.[1] ?? []);
  assert.ok(tests.length > 100);
  assert.equal(
    tests.filter((file) => !tiers.some((tier) => file.startsWith(`${tier}/`))),
    [],
  );
});

test('no suite hides in a file that the runner would pass over', () => {
  // Benchmarks and screenshots borrow the runner, and test nothing.
  const others = files.filter((file) => !/(\.test|\.bench|screenshots)\.ts$/.test(file));
  assert.equal(
    others.filter((file) => /^\w+\.run\(\);$/m.test(textOf(file))),
    [],
  );
});

test('only the engines, online and soak tiers need an engine or a browser', () => {
  const needy = tests.filter((file) => /needs: \[[^\]]*'(docker|kubernetes|chromium)'/.test(textOf(file)));
  assert.ok(needy.length > 20);
  assert.equal(
    needy.filter((file) => !/^test\/(engines|online|soak)\//.test(file)),
    [],
  );
});

test.run();
