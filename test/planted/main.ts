/** Plants each bug in a temporary copy of the project, and fails unless a check catches every one. */
import { execFile } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { BUGS, type Bug } from './bugs.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const COPIED = [
  'actors',
  'adapters',
  'assembly',
  'docs',
  'machines',
  'test',
  'package.json',
  'tsconfig.json',
];
const SEEDS = 500;
const MODELS = 'test/models';

const { match = '' } = parseArgs({ options: { match: { type: 'string' } } }).values;

function node(cwd: string, ...args: string[]): Promise<{ stdout: string }> {
  return promisify(execFile)(process.execPath, ['--import', 'tsx', ...args], {
    cwd,
    timeout: 900_000,
    maxBuffer: 2 ** 26,
  });
}

function planted({ file, edits }: Bug): string {
  return edits.reduce(
    (text, [from, to]) => {
      if (text.split(from).length !== 2)
        throw new Error(`${file} no longer holds this exactly once: ${from}`);
      return text.replace(from, () => to);
    },
    readFileSync(join(ROOT, file), 'utf8'),
  );
}

/** Says what fails in a folder, if anything does. */
type Check = (folder: string) => Promise<string | undefined>;

async function hunt(folder: string, { aim = '' }: Bug, first: number, last: number) {
  const { stdout } = await node(folder, 'test/planted/hunt.ts', aim, String(first), String(last));
  return stdout === '' ? undefined : (JSON.parse(stdout) as { seed: number; invariant: string });
}

async function bySimulator(copy: string, bug: Bug): Promise<[string, Check] | undefined> {
  const found = await hunt(copy, bug, 1, SEEDS);
  if (found === undefined) return undefined;
  const name = `${bug.aim ?? 'seed'} ${found.seed}: ${found.invariant}`;
  return [name, async (folder) => (await hunt(folder, bug, found.seed, found.seed))?.invariant];
}

async function byModels(copy: string): Promise<[string, Check] | undefined> {
  for (const name of readdirSync(join(ROOT, MODELS)).filter((each) => each.endsWith('.test.ts'))) {
    const file = join(MODELS, name);
    const check: Check = (folder) =>
      node(folder, 'test/support/run.ts', file).then(
        () => undefined,
        () => file,
      );
    if (await check(copy)) return [file, check];
  }
  return undefined;
}

async function isCaught(copy: string, bug: Bug): Promise<boolean> {
  const mend = () => existsSync(join(ROOT, bug.file)) && cpSync(join(ROOT, bug.file), join(copy, bug.file));
  try {
    writeFileSync(join(copy, bug.file), planted(bug));
    const [catcher, check] = (await bySimulator(copy, bug)) ?? (await byModels(copy)) ?? [];
    // A check that fails in the same copy without the bug too has caught nothing.
    mend();
    if (await check?.(copy)) throw new Error(`this fails without the bug too: ${catcher}`);
    console.log(catcher ? `caught  ${bug.name} (${catcher})` : `MISSED  ${bug.name}`);
    return catcher !== undefined;
  } catch (error) {
    console.log(`BROKEN  ${bug.name}: ${(error as any).stderr || (error as Error).message}`);
    return false;
  } finally {
    mend();
  }
}

const chosen = BUGS.filter(({ name }) => name.includes(match));
const left = [...chosen];
let caught = 0;

async function work(): Promise<void> {
  const copy = mkdtempSync(join(tmpdir(), 'troupe-planted-'));
  try {
    for (const name of COPIED) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    for (let bug = left.shift(); bug; bug = left.shift()) if (await isCaught(copy, bug)) caught++;
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}

await Promise.all(Array.from({ length: Math.min(availableParallelism(), chosen.length) }, work));
console.log(`${caught} of ${chosen.length} planted bugs were caught`);
process.exitCode = caught > 0 && caught === chosen.length ? 0 : 1;
