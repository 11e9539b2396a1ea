import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// Not in dist, which is packed, nor in node_modules, which `npm ci` empties.
const LAST_BUILD = '.last-build';
// It runs in a browser, so it is compiled apart.
const PAGE = 'inspector/page';
const NOT_BUILT_FROM = /^(\..*|node_modules|docs|examples|test|.*\.(md|tgz))$/;

if (!existsSync('node_modules/.bin/tsc')) {
  // `npm ci --omit=dev` runs this too, as the script `prepare`.
  if (process.env.npm_lifecycle_event === 'prepare' && existsSync('dist/main.js')) process.exit(0);
  console.error('The compiler is not installed. Run `npm ci --include=dev` first.');
  process.exit(1);
}
// `npm ci` builds, so that installing from git works, and `npm run build` often follows it.
if (existsSync(LAST_BUILD) && readFileSync(LAST_BUILD, 'utf8') === fingerprint()) process.exit(0);

// The compiler never removes the output of a source file that is gone.
rmSync('dist', { recursive: true, force: true });
const sources = fingerprint();
for (const project of ['.', PAGE].filter((folder) => existsSync(folder)))
  if (spawnSync('node_modules/.bin/tsc', ['--project', project], { stdio: 'inherit' }).status !== 0)
    process.exit(1);
if (existsSync(PAGE))
  for (const name of readdirSync(PAGE).filter((each) => /\.(html|css|svg)$/.test(each)))
    copyFileSync(join(PAGE, name), join('dist', PAGE, name));
if (existsSync('dist/main.js')) chmodSync('dist/main.js', 0o755);
if (existsSync('dist/adapters/manifests')) await writeSchemas();
writeFileSync(LAST_BUILD, fingerprint(sources));

async function writeSchemas() {
  const { jsonSchema, SCHEMA_KINDS } = await import('../dist/adapters/manifests/json-schema.js');
  const types = [...(await import('../dist/assembly/task-types.js')).TASK_TYPES.keys()];
  mkdirSync('dist/schemas');
  for (const kind of SCHEMA_KINDS)
    writeFileSync(`dist/schemas/${kind}.json`, `${JSON.stringify(jsonSchema(kind, types), undefined, 2)}\n`);
}

/** Of the sources, as they are now or were before the compiler read them, and of what was built. */
function fingerprint(earlier) {
  const sources =
    earlier?.split(' ')[0] ?? digest('.', (name) => name !== 'dist' && !NOT_BUILT_FROM.test(name));
  return `${sources} ${existsSync('dist') && digest('dist')}`;
}

function digest(folder, counts = (_name) => true) {
  const hash = createHash('sha256');
  for (const entry of readdirSync(folder, { withFileTypes: true }).filter(({ name }) => counts(name))) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) hash.update(`${path}\0${digest(path)}`);
    else if (entry.isFile()) hash.update(`${path}\0`).update(readFileSync(path));
  }
  return hash.digest('hex');
}
