import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runProgram } from '../rig-programs.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const COMMITS = { '0.1.0': 'f1953ddfd798fa78fa158aab26e8242dff4c11a9' };

/** Builds a release from the repository's history, with today's packages, and gives its `main.js`. */
export async function buildRelease(scope: Scope, version: keyof typeof COMMITS): Promise<string> {
  const folder = tempDir(scope);
  const archive = join(folder, 'source.tar');
  await runProgram('git', ['-C', ROOT, 'archive', '--output', archive, COMMITS[version]]);
  await runProgram('tar', ['-C', folder, '-xf', archive]);
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  await runProgram(join(ROOT, 'node_modules/.bin/tsc'), [
    '--project',
    folder,
    '--noCheck',
    '--declaration',
    'false',
  ]);
  return join(folder, 'dist/main.js');
}
