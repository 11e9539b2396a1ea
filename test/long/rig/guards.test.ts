import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { runProgram } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const support = (name: string) => new URL(`../../support/${name}`, import.meta.url);
const header = `import { suite } from '${support('suite.ts').href}';\n`;
const withSuite = (body: string, options = '{}') =>
  `const test = suite('s', ${options});\n${body}\ntest.run();`;
const passing = `test('passes', () => {});`;
const forever = 'new Promise(() => {})';

/** Starts the real runner on test files made from `sources`. */
function startRunner(
  scope: Scope,
  sources: Record<string, string>,
  { args = [] as string[], env = {} } = {},
) {
  const files = Object.entries(sources).map(([name, source]) => [`${name}.test.ts`, header + source]);
  const cwd = tempDir(scope, { 'package.json': '{"type": "module"}', ...Object.fromEntries(files) });
  const scratch = tempDir(scope);
  const runner = ['--import', import.meta.resolve('tsx'), fileURLToPath(support('run.ts')), '.', ...args];
  const child = spawn(process.execPath, runner, {
    cwd,
    env: { ...process.env, CI: '', NO_COLOR: '1', RIG_EXIT_GRACE_MS: '3000', TMPDIR: scratch, ...env },
  });
  scope.defer(() => child.kill());
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]).then(
    ([stdout, stderr, [code]]) => ({
      code,
      output: stdout + stderr,
      lastLine: stdout.trimEnd().split('\n').at(-1),
    }),
  );
  const leftovers = () => readdirSync(scratch).filter((name) => name.startsWith('rig'));
  return { child, cwd, ended, leftovers };
}

const mistakes: Record<string, [source: string, message: RegExp]> = {
  'a test throws': [withSuite(`test('t', () => { throw new Error('boom') });`), /s: t: boom/],
  'a test throws nothing': [withSuite(`test('t', () => { throw undefined });`), /s: t: undefined/],
  'before throws': [withSuite(`test.before(() => { throw new Error('boom') }); ${passing}`), /passes: boom/],
  'before.each throws': [withSuite(`test.before.each(() => { throw 'boom' }); ${passing}`), /passes: boom/],
  'after.each throws': [withSuite(`test.after.each(() => { throw 'boom' }); ${passing}`), /passes: boom/],
  'after throws': [withSuite(`test.after(() => { throw 'boom' }); ${passing}`), /clean-up: boom/],
  'a clean-up throws': [withSuite(`test('t', ({ defer }) => defer(() => { throw 'boom' }));`), /t: boom/],
  'a hook hangs': [
    withSuite(`test.before(() => ${forever}); ${passing}`, '{ timeoutMs: 50 }'),
    /hook did not/,
  ],
  'a test hangs': [withSuite(`test('t', () => ${forever}, { timeoutMs: 50 });`), /within 50 ms/],
  'a timer is left': [withSuite(`test('t', () => { setInterval(() => {}, 1000) });`), /left open: .*Timeout/],
  'a test exits': [withSuite(`test('t', () => process.exit(0));`), /t: never finished/],
  'a rejection is dropped': [
    withSuite(`test('t', () => { Promise.reject(Error('boom')) });`),
    /uncaught.*: boom/,
  ],
  'run is forgotten': [`${withSuite(passing)}\nsuite('other')('t', () => {});`, /run\(\) was not called/],
  'only is left in': [withSuite(`${passing} test.only('t', () => {});`), /never ran/],
  'the file never loads': [`${withSuite(passing)}\nawait ${forever};`, /never finished/],
  'the file cannot be parsed': ['const = ;', /ended with 1/],
  'the file has no suite': ['', /ran no test/],
  'a suite has no test': [withSuite(''), /has no tests/],
};

const guards = suite('a test file fails when', { timeoutMs: 300_000 });

guards.before(async (context) => {
  const sources = Object.entries(mistakes).map(([name, [source]]) => [name, source]);
  context.result = await startRunner(context, Object.fromEntries(sources)).ended;
});

for (const [name, [, message]] of Object.entries(mistakes)) {
  guards(name, ({ result }) => {
    const lines: string[] = result.output.split('\n');
    assert.match(lines.filter((line) => line.startsWith(`  ${name}.test.ts: `)).join('\n'), message);
    assert.match(result.output, `FAIL ${name}.test.ts`);
    assert.is(result.code, 1);
  });
}

guards.run();

const test = suite('the runner', { timeoutMs: 120_000 });

test('runs hooks and clean-ups in order, also after a failure, and prints the failure', async (context) => {
  const source = withSuite(`
    const say = (word) => () => console.log('<' + word + '>');
    test.before((shared) => { shared.word = 'test'; shared.defer(say('suite clean-up')); });
    test.before.each(say('before.each'));
    test.after.each(say('after.each'));
    test.after(say('after'));
    test('t', ({ word, defer }) => { defer(say('first')); defer(say('second')); say(word)(); throw Error('a\\nb c'); });`);
  const { output, lastLine } = await startRunner(context, { a: source, b: withSuite(passing) }).ended;
  const said = [...output.matchAll(/<([\w. -]+)>\n/g)].map(([, word]) => word);
  assert.equal(said, ['before.each', 'test', 'after.each', 'second', 'first', 'after', 'suite clean-up']);
  assert.match(output, 'a\nb c');
  assert.is(lastLine, '1 passed, 1 failed');
});

test('explains a failure before its clean-up, and never a pass', async (context) => {
  const source = withSuite(`
    const say = (word) => () => console.log('<' + word + '>');
    test.before(({ onFailure }) => onFailure(say('suite')));
    test('passes', ({ onFailure }) => onFailure(say('never')));
    test('fails', ({ defer, onFailure }) => { onFailure(say('test')); defer(say('clean-up')); throw 'boom'; });`);
  const { output } = await startRunner(context, { a: source }).ended;
  assert.equal(output.match(/<[\w-]+>(?=\n)/g), ['<suite>', '<test>', '<clean-up>']);
});

const needy = withSuite(`test('t', () => {});`, `{ needs: ['no-such-program'] }`);

test('names a skipped suite and why', async (context) => {
  const { code, output, lastLine } = await startRunner(context, { a: needy, b: withSuite(passing) }).ended;
  assert.match(output, /Skipped suites:\n {2}a\.test\.ts: s: .*not installed: no-such-program/);
  assert.equal([code, lastLine], [0, '1 passed, 0 failed, 1 skipped']);
});

test('skips nothing in CI', async (context) => {
  const { code, lastLine } = await startRunner(context, { a: needy }, { env: { CI: 'true' } }).ended;
  assert.equal([code, lastLine], [1, '0 passed, 1 failed']);
});

test('fails when it finds no file, or no test matches', async (context) => {
  const empty = await startRunner(context, {}).ended;
  assert.equal([empty.code, empty.output.trim()], [1, '. holds no *.test.ts file.']);
  const unmatched = await startRunner(context, { a: withSuite(passing) }, { args: ['--match', 'zzz'] }).ended;
  assert.equal([unmatched.code, unmatched.lastLine], [1, '0 passed, 0 failed']);
});

test('ends a file that spins for ever', async (context) => {
  const sources = { a: withSuite(`test('t', () => { for (;;); });`) };
  const { code, output } = await startRunner(context, sources, { args: ['--timeout', '2'] }).ended;
  assert.match(output, 'ran for over 2 s');
  assert.is(code, 1);
});

test.run();

const tidy = suite('the runner leaves no process or folder', { needs: ['ps'], timeoutMs: 120_000 });

// Only Linux shows the processes that left their group.
const detached = process.platform === 'linux';
const litter = (then: string) => `
  import { spawn } from 'node:child_process';
  import { mkdtempSync, writeFileSync } from 'node:fs';
  ${withSuite(`test('t', () => {
    mkdtempSync(process.env.TMPDIR + '/litter');
    const idle = ['-e', 'setInterval(() => {}, 1000)', process.cwd() + '/stray'];
    spawn(process.execPath, idle, { detached: ${detached}, stdio: 'ignore' }).unref();
    writeFileSync('littered', '');
    ${then}
  });`)}`;
const strays = async (cwd: string) =>
  (await runProgram('ps', ['axww', '-o', 'args']))
    .split('\n')
    .filter((line) => line.includes(`${cwd}/stray`));

for (const name of ['sandboxed', 'online/unconfined']) {
  tidy(`after a file passes (${name})`, async (context) => {
    const { cwd, ended, leftovers } = startRunner(context, { [name]: litter('') });
    assert.is((await ended).lastLine, '1 passed, 0 failed');
    assert.equal([await strays(cwd), leftovers()], [[], []]);
  });

  tidy(`after it is interrupted (${name})`, async (context) => {
    const { child, cwd, ended, leftovers } = startRunner(context, { [name]: litter(`return ${forever};`) });
    await until(() => existsSync(join(cwd, 'littered')), { timeoutMs: 60_000 });
    assert.equal([(await strays(cwd)).length, leftovers().length], [1, 1]);
    child.kill('SIGINT');
    assert.is((await ended).code, 1);
    assert.equal([await strays(cwd), leftovers()], [[], []]);
  });
}

tidy.run();
