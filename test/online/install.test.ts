import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { launchChromium, openPage } from '../support/inspector/browser.ts';
import { fileDrop, pipeline, shell } from '../support/pipelines.ts';
import { findProgram } from '../support/rig.ts';
import { suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { until } from '../support/wait.ts';

const test = suite('the installed package', {
  needs: ['git', 'nats', 'chromium', 'node-24'],
  timeoutMs: 400_000,
});

const root = fileURLToPath(new URL('../..', import.meta.url));
const { devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  // What `npm test` says about this checkout must not steer an install elsewhere.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local)/.test(name),
  );
  try {
    return (await promisify(execFile)(program, args, { cwd, env: Object.fromEntries(inherited) })).stdout;
  } catch (error: any) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** The working tree as a fresh clone has it: nothing installed, and nothing built. */
async function freshCopy(scope): Promise<string> {
  const copy = tempDir(scope);
  const listed = await run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const path of listed.split('\0').filter((each) => each && existsSync(join(root, each))))
    cpSync(join(root, path), join(copy, path));
  return copy;
}

const ROUTES = {
  async 'a tarball'(copy: string) {
    symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
    await run(copy, 'npm', 'pack');
    rmSync(join(copy, 'node_modules'));
    return join(copy, readdirSync(copy).find((name) => name.endsWith('.tgz')) ?? '');
  },
  async 'a git URL'(copy: string) {
    await run(copy, 'git', 'init', '--quiet');
    await run(copy, 'git', 'add', '--all');
    const anyone = ['-c', 'user.name=test', '-c', 'user.email=test@localhost', '-c', 'commit.gpgsign=false'];
    await run(copy, 'git', ...anyone, 'commit', '--quiet', '--message', 'The working tree');
    return `git+${pathToFileURL(copy).href}`;
  },
};

/** An executor that publishes over gRPC, with the library and the definitions that the package brings. */
const CALLER = `
  const [grpc, loader] = ['@grpc/grpc-js', '@grpc/proto-loader'].map((name) => require(process.argv[1] + '/' + name));
  const includeDirs = [process.argv[1] + '/troupe-agent/proto'];
  const definitions = loader.loadSync('task.proto', { includeDirs, keepCase: true });
  const [, service] = Object.entries(definitions).find(([name]) => name.endsWith('.OutputReadyNotifier'));
  const Client = grpc.makeClientConstructor(service);
  new Client(process.env.KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS, grpc.credentials.createInsecure()).OutputReady(
    { OutputName: 'out', AnnotatedValueData: 'data:,over-grpc' },
    (error) => { if (error) throw error; process.exit(); });`;

function project(scope) {
  const shout = {
    name: 'shout',
    type: 'Shout',
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out' }],
  };
  const compilerOptions = {
    strict: true,
    module: 'nodenext',
    target: 'es2023',
    lib: ['es2023'],
    types: ['node'],
  };
  return tempDir(scope, {
    'package.json': '{"type": "module", "private": true}',
    'tsconfig.json': JSON.stringify({
      compilerOptions: { ...compilerOptions, skipLibCheck: false },
      files: ['program.ts'],
    }),
    'program.ts': readFileSync(new URL('../support/package/program.ts.txt', import.meta.url), 'utf8'),
    'shout.json': JSON.stringify(pipeline('p', [fileDrop(), shout])),
    'in.txt': '',
  });
}

for (const [route, prepare] of Object.entries(ROUTES)) {
  test(`from ${route}: the demo, also on Node 24, the inspector, the gRPC services, the schemas and a typed program work`, async (context) => {
    const cwd = project(context);
    const flags = ['--no-audit', '--no-fund', '--prefer-offline'];
    const nodeTypes = `@types/node@${devDependencies['@types/node']}`;
    await run(cwd, 'npm', 'install', ...flags, await prepare(await freshCopy(context)), nodeTypes);
    const modules = join(cwd, 'node_modules');
    const troupe = (...args: string[]) => run(cwd, join(modules, '.bin/troupe'), ...args);
    assert.not.ok(['test', 'index.ts'].some((name) => existsSync(join(modules, 'troupe-agent', name))));

    const demo = spawn(join(modules, '.bin/troupe'), ['demo', '--runtime', 'process', '--inspect'], { cwd });
    const ended = once(demo, 'close');
    context.defer(() => demo.kill('SIGINT') && ended);
    let said = '';
    demo.stdout.on('data', (chunk) => (said += chunk));
    const url = await until(() => /http\S+token=\S+(?=\s)/.exec(said)?.[0], { timeoutMs: 100_000 });
    assert.match(said, 'Watch it in the inspector');
    const browser = await launchChromium();
    context.defer(() => browser.close());
    const page = await openPage(context, browser, `${url}#/actor`);
    await page.locator('.state.active').first().waitFor();
    demo.kill('SIGINT');
    assert.equal(await ended, [0, null]);
    assert.match(said, 'All is cleaned up');

    const node24 = findProgram('node-24') ?? '';
    assert.match(await run(cwd, node24, '--version'), /^v24\./);
    const tour = await run(cwd, node24, join(modules, '.bin/troupe'), 'demo', '--runtime', 'process');
    assert.match(tour, 'All is cleaned up');

    const executor = { command: [process.execPath, '-e', CALLER, modules] };
    const caller = shell('call', 'drop', '', {
      executor,
      outputs: [{ name: 'out', ready: 'Auto' }],
      retries: 0,
    });
    writeFileSync(join(cwd, 'grpc.json'), JSON.stringify(pipeline('p', [fileDrop(), caller])));
    assert.is(await troupe('try', '--runtime', 'process', 'grpc.json', 'in.txt'), 'over-grpc');

    const shipped = createRequire(join(cwd, 'program.js')).resolve('troupe-agent/schemas/pipeline.json');
    assert.is(readFileSync(shipped, 'utf8'), await troupe('schema', 'pipeline'));

    await run(cwd, join(root, 'node_modules/.bin/tsc'));
    assert.is(await run(cwd, process.execPath, 'program.js'), 'HELLO\ntrue\nfunction\n');
  });
}

test.run();
