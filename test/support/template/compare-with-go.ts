// Compares our templates with Go's: npm run test:go -- [--count N] [--seed N] [--record]
// --record rewrites the table that go-table.test.ts checks where there is no Go.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual, parseArgs } from 'node:util';
import fc from 'fast-check';
import { findProgram } from '../rig-programs.ts';
import { templates } from './generate.ts';
import { DATA, type Outcome, outcomeOf, PAYLOADS, TASK } from './world.ts';
import { WRITTEN } from './written.ts';

const RECORDED = 1500;
const SHOWN = 20;

const { values: flags } = parseArgs({
  options: {
    count: { type: 'string', default: '20000' },
    seed: { type: 'string', default: '1' },
    record: { type: 'boolean' },
  },
});
const fixture = (name: string): string => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

const go = findProgram('go');
if (!go) {
  console.error('Go 1.24 or later must be on PATH. conda-forge has it as go-nocgo.');
  process.exit(1);
}

const generated = fc.sample(templates, {
  seed: Number(flags.seed),
  numRuns: Number(flags.count),
  unbiased: true,
});
const texts = [...new Set([...WRITTEN, ...generated])];
const Payloads = Object.fromEntries([...PAYLOADS].map(([uri, bytes]) => [uri, bytes.toString('base64')]));
const answers = JSON.parse(
  execFileSync(go, ['run', fixture('render.go')], {
    input: JSON.stringify({ Templates: texts, Data: DATA, Task: TASK, Payloads }),
    encoding: 'utf8',
    maxBuffer: 2 ** 29,
  }),
) as { fails?: 'parse' | 'render'; output?: string }[];
const table = texts.map((text, index): [string, Outcome] => {
  const { fails, output = '' } = answers[index] ?? {};
  return [text, fails ? { fails } : Buffer.from(output, 'base64').toString('latin1')];
});

const differences = [];
for (const [text, expected] of table) {
  const ours = await outcomeOf(text);
  if (!isDeepStrictEqual(ours, expected)) differences.push({ text, go: expected, ours });
}
differences.sort((a, b) => a.text.length - b.text.length);
for (const difference of differences.slice(0, SHOWN)) console.log(JSON.stringify(difference));

const version = execFileSync(go, ['env', 'GOVERSION'], { encoding: 'utf8' }).trim();
const rendered = table.filter(([, outcome]) => typeof outcome === 'string').length;
console.log(
  `${table.length} templates, of which ${version} renders ${rendered}: ${differences.length} differ`,
);
if (differences.length > 0) process.exitCode = 1;

if (flags.record) {
  const rows = table.slice(0, RECORDED).map((row) => JSON.stringify(row));
  writeFileSync(fixture('go-table.json'), `{"go":"${version}","cases":[\n${rows.join(',\n')}\n]}\n`);
}
