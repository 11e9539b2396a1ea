import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, loadavg, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { jsonLines } from '../support/agent.ts';
import { runFile } from '../support/run-file.ts';
import { type Result, ROWS } from './rows.ts';
import { holds, table } from './table.ts';

const SETS = {
  peers: ['files', 'values', 'latency', 'applications', 'kubernetes'],
  scale: ['scale', 'grouping', 'upkeep'],
  flushing: ['flushing'],
};
const near = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const command: Command = new Command('npm run bench --')
  .addArgument(new Argument('<set>').choices(Object.keys(SETS)))
  .option('--match <text>', `only rows whose name contains this: ${Object.keys(ROWS).join(', ')}`, '')
  .option('--rounds <count>', 'how often each side runs', positive, 3)
  .option('--size <factor>', 'scales the numbers of files and values', positive, 1)
  .option('--cpu', 'count the CPU time of all processes in place of the time that passes')
  .option('--write', 'put the table into docs/performance.md')
  .option('--no-build', 'use dist as it is')
  .parse();
const set = command.args[0] as keyof typeof SETS;
const { match, rounds, size, cpu, write, build } = command.opts();
if (write && (match || cpu || size !== 1))
  command.error('--write goes with none of --match, --size and --cpu.');
if (build && spawnSync(process.execPath, [near('../../scripts/build.js')], { stdio: 'inherit' }).status !== 0)
  command.error('The build failed.');

const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
process.stdout.on('error', () => interruption.abort());

const machine =
  `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.version}; ` +
  `load ${loadavg()[0].toFixed(1)} before the run; rounds: ${rounds}.${cpu ? ' Times are CPU times.' : ''}`;
const folder = mkdtempSync(join(tmpdir(), 'bench'));
const resultsFile = join(folder, 'results');
writeFileSync(resultsFile, '');
Object.assign(process.env, {
  BENCH_RESULTS: resultsFile,
  BENCH_ROUNDS: rounds,
  BENCH_SIZE: size,
  BENCH_CPU: cpu ? '1' : '',
});

const troubles = new Set<string>();
for (const name of SETS[set]) {
  if (interruption.signal.aborted) break;
  const options = { match, timeoutSeconds: 7200, live: true, interrupted: interruption.signal };
  for (const { status, test, reason } of (await runFile(near(`${name}.bench.ts`), options)).outcomes) {
    if (status === 'failed' || status === 'skipped')
      troubles.add(`${test} ${status}: ${reason?.split('\n')[0]}`);
  }
}
const results = jsonLines<Result>(readFileSync(resultsFile, 'utf8'));
rmSync(folder, { recursive: true });
if (interruption.signal.aborted) troubles.add('Interrupted.');
if (results.length === 0)
  troubles.add('No row was measured. scripts/install-peers.sh installs what they need.');

const report = `${table(results)}\n\n${machine}`;
if (results.length > 0) console.log(`\n${report}\n`);
for (const trouble of troubles) console.error(trouble);
if (write && troubles.size === 0) {
  const page = near('../../docs/performance.md');
  const section = new RegExp(`(?<=<!-- ${set} -->\n)[^]*(?=<!-- /${set} -->)`);
  writeFileSync(
    page,
    readFileSync(page, 'utf8').replace(section, () => `${report}\n`),
  );
}
process.exitCode = troubles.size === 0 && results.every(holds) ? 0 : 1;

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text))))
    throw new InvalidArgumentError('It must be a number above zero.');
  return Number(text);
}
