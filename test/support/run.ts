import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError } from 'commander';
import { type FileResult, runFile } from './run-file.ts';
import type { Outcome } from './run-report.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));

const command = new Command('npm run test:only --')
  .argument('<paths...>', 'test files, or folders to search for *.test.ts')
  .option('--build', 'build dist first')
  .option('--match <text>', 'run only the tests whose suite and name contain this', '')
  .option('--jobs <count>', 'how many files run at once', positiveInteger, 2)
  .option('--timeout <seconds>', 'the limit for one file', positiveInteger, 600)
  .option('--verbose', "show each file's output as it comes (the default for one file)")
  .parse();
const flags = command.opts<{
  build?: true;
  match: string;
  jobs: number;
  timeout: number;
  verbose?: true;
}>();

const files = [...new Set(command.args.flatMap(testFiles))];
const live = flags.verbose ?? files.length === 1;

if (
  flags.build &&
  spawnSync('npm', ['run', '--silent', 'build'], { cwd: root, stdio: 'inherit' }).status !== 0
) {
  command.error('The build failed.');
}

const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
// A reader that went away, such as `head`, must not stop the clean-up.
process.stdout.on('error', () => interruption.abort());

const outcomes: (Outcome & { file: string })[] = [];
// A cluster takes most of a small machine, so the first worker alone runs the files that need one.
const onCluster = files.filter((file) => /needs: \[[^\]]*'kubernetes'/.test(readFileSync(file, 'utf8')));
const waiting = files.filter((file) => !onCluster.includes(file));
await Promise.all(Array.from({ length: flags.jobs }, (_, worker) => work(worker === 0 ? onCluster : [])));
summarise();

function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above zero.');
  return Number(text);
}

function testFiles(path: string): string[] {
  if (!existsSync(path)) command.error(`${path} does not exist.`);
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true, encoding: 'utf8' });
  const found = names.filter((name) => name.endsWith('.test.ts') && !name.includes('node_modules'));
  if (found.length === 0) command.error(`${path} holds no *.test.ts file.`);
  return found.sort().map((name) => join(path, name));
}

async function work(own: string[]): Promise<void> {
  const next = (): string | undefined => own.shift() ?? waiting.shift();
  for (let file = next(); file && !interruption.signal.aborted; file = next()) {
    const began = performance.now();
    const options = {
      match: flags.match,
      timeoutSeconds: flags.timeout,
      live,
      interrupted: interruption.signal,
    };
    const result = await runFile(file, options).catch(
      (error: unknown): FileResult => ({
        outcomes: [
          { status: 'failed', suite: 'the runner', test: 'start or clean-up', reason: String(error) },
        ],
        output: '',
      }),
    );
    outcomes.push(...result.outcomes.map((outcome) => ({ ...outcome, file })));

    const has = (status: Outcome['status']): boolean => count(result.outcomes, status) > 0;
    const verdict = has('failed') ? 'FAIL' : has('passed') ? 'ok  ' : 'skip';
    const seconds = ((performance.now() - began) / 1000).toFixed(1);
    console.log(`${verdict} ${file} (${count(result.outcomes, 'passed')} ok, ${seconds} s)`);
    for (const { status, reason } of result.outcomes)
      if (status === 'remarked') console.log(`       ${reason}`);
    if (has('failed') && result.output) console.log(result.output);
  }
}

function count(among: Outcome[], status: Outcome['status']): number {
  return among.filter((outcome) => outcome.status === status).length;
}

function summarise(): void {
  const list = (heading: string, status: Outcome['status'], line: (outcome: Outcome) => string): void => {
    const chosen = outcomes.filter((outcome) => outcome.status === status);
    const lines = new Set(chosen.map((outcome) => `  ${outcome.file}: ${line(outcome)}`));
    if (lines.size > 0) console.log(`\n${heading}\n${[...lines].join('\n')}`);
  };
  list('Skipped suites:', 'skipped', ({ suite, reason }) => `${suite}: ${reason}`);
  list('Failures:', 'failed', ({ suite, test, reason }) => `${suite}: ${test}: ${reason?.split('\n')[0]}`);

  const [passed, failed, skipped] = [
    count(outcomes, 'passed'),
    count(outcomes, 'failed'),
    count(outcomes, 'skipped'),
  ];
  const nothingRan = passed + failed + skipped === 0;
  if (nothingRan) console.log('\nNo test was selected.');
  if (interruption.signal.aborted) console.log('\nInterrupted.');
  console.log(`\n${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`);
  process.exitCode = failed > 0 || nothingRan || interruption.signal.aborted ? 1 : 0;
}
