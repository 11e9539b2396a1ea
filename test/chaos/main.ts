import { randomInt } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError, Option } from 'commander';

function wholeNumber(least: number, most: number) {
  return (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

const {
  seed = randomInt(1e6),
  cuts,
  kills = cuts ?? 100,
  operate,
  fleet,
} = new Command('npm run chaos --')
  .option(
    '--seed <number>',
    'fixes the kinds of kill and the pauses (default: random)',
    wholeNumber(0, 2 ** 32),
  )
  .option('--kills <count>', 'how many, power cuts among them (default: 100)', wholeNumber(5, 10_000))
  .addOption(
    new Option('--cuts <count>', 'only cut the power, so many times, under default settings')
      .argParser(wholeNumber(4, 10_000))
      .conflicts(['kills', 'operate', 'fleet']),
  )
  .option('--operate', 'also stop, restart and change the pipeline, and count that among the kills')
  .addOption(
    new Option(
      '--fleet',
      'three agents on three NATS nodes: kill and freeze owners, and kill nodes',
    ).conflicts('operate'),
  )
  .parse()
  .opts<{ seed?: number; kills?: number; cuts?: number; operate?: true; fleet?: true }>();

console.log(`Seed ${seed}, ${kills} ${cuts ? 'power cuts' : 'kills'}`);
// With CI set, a machine that lacks Docker fails the run instead of skipping it.
Object.assign(process.env, {
  CHAOS_SEED: seed,
  CHAOS_KILLS: kills,
  CHAOS_MIX: fleet ? 'fleet' : cuts ? 'cuts' : operate ? 'operations' : 'kills',
  CI: 'true',
});
const file = fileURLToPath(new URL('../engines/chaos/chaos.test.ts', import.meta.url));
process.argv.splice(2, Infinity, '--timeout', String(600 + kills * 40), file);
await import('../support/run.ts');
