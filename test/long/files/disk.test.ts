import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Refused } from '../../../machines/kit/errors.ts';
import { all, listed, realStore, run, textOf } from '../../support/files/stores.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the file store and its disk');
const LARGE = 'large'.repeat(100_000);
const modeOf = (path: string) => (fs.statSync(path).mode & 0o7777).toString(8);
const inodeOf = (path: string) => fs.statSync(path).ino;

/** Runs a script in a process of its own, in which `files` is a store in this folder. */
function withStore(scope: Scope, folder: string, script: string) {
  const prelude = `import { fileStore } from '${new URL('../../../adapters/storage/files/index.ts', import.meta.url).href}';
    const files = fileStore({ folder: ${JSON.stringify(folder)} });`;
  const child = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', prelude + script], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  scope.defer(() => child.kill('SIGKILL'));
  return child;
}

test('any user can read inputs and write outputs, whatever our umask', async (context) => {
  const umask = process.umask(0o077);
  context.defer(() => process.umask(umask));
  const { files, disk } = realStore(context);
  const { workspace, output } = await run(files);
  disk.write(`${output}/sub/tool`, LARGE);
  disk.write(`${output}/sub/text`, 'x');
  fs.chmodSync(`${output}/sub/tool`, 0o4700);
  const folder = await workspace.store('out', 'output', true);
  const tool = await workspace.store('out', 'output/sub/tool', true);
  for (const copy of [false, true]) {
    const next = await run(
      files,
      'next',
      { 'a/0/d': folder.uri, 'a/1/tool': tool.uri, 'b/0/x': 'data:,x' },
      copy,
    );
    const paths = ['', 'a/0', 'a/0/d/sub', 'a/0/d/sub/tool', 'a/0/d/sub/text', 'a/1/tool', 'b/0/x'];
    const modes = paths.map((path) => modeOf(join(next.workspace.inputsPath, path)));
    assert.deepEqual(modes, ['755', '755', '755', '555', '444', '555', '444']);
    assert.equal(modeOf(dirname(next.output)), '777');
  }
});

test('a large settled output and a mounted input are linked, not copied', async (context) => {
  const { files, disk, pathOf } = realStore(context);
  const { workspace, output } = await run(files);
  disk.write(output, LARGE);
  const { uri } = await workspace.store('out', 'output', true);
  const next = await run(files, 'next', { x: uri });
  assert.equal(inodeOf(pathOf(uri)), inodeOf(output));
  assert.equal(inodeOf(pathOf(uri)), inodeOf(`${next.workspace.inputsPath}/x`));
});

test('no descriptor, hard link or input that an executor keeps can change a payload', async (context) => {
  const { files, disk, outside } = realStore(context);
  for (const [copy, settled, linked] of [
    [false, false, false],
    [true, true, false],
    [false, true, true],
  ] as const) {
    const { workspace, output } = await run(files, 'run', {}, copy);
    disk.write(output, LARGE);
    if (linked) fs.linkSync(output, `${outside}/other-name`);
    const kept = await open(linked ? `${outside}/other-name` : output, 'r+');
    const { uri } = await workspace.store('out', 'output', settled);
    await kept.write('changed');
    await kept.close();
    const next = await run(files, 'next', { x: uri }, true);
    fs.chmodSync(`${next.workspace.inputsPath}/x`, 0o644);
    fs.writeFileSync(`${next.workspace.inputsPath}/x`, 'changed');
    assert.equal(await textOf(files, uri), LARGE);
  }
});

test('staging again keeps the folders that a warm worker has mounted', async (context) => {
  const { files } = realStore(context);
  const { workspace } = await run(files);
  const mounted = await Promise.all([open(workspace.inputsPath), open(workspace.outputsPath)]);
  context.defer(() => Promise.all(mounted.map((folder) => folder.close())));
  await run(files, 'run', { x: 'data:,' });
  assert.deepEqual(
    mounted.map(({ fd }) => fs.fstatSync(fd).ino),
    [workspace.inputsPath, workspace.outputsPath].map(inodeOf),
  );
});

test('a link that a host process puts among its inputs is not followed, by the next run or by the removal', async (context) => {
  const { files, outside } = realStore(context);
  const inputs = { 'a/0/x': 'data:,input' };
  for (const next of [() => run(files, 'run', inputs, true), () => files.removeWorkspace('run')]) {
    fs.writeFileSync(join(outside, 'x'), 'mine');
    const { inputsPath } = (await run(files, 'run', inputs, true)).workspace;
    fs.rmSync(`${inputsPath}/a/0`, { recursive: true });
    fs.symlinkSync(outside, `${inputsPath}/a/0`);
    await next();
    assert.equal(fs.readFileSync(join(outside, 'x'), 'utf8'), 'mine');
  }
  assert.deepEqual(await files.workspaces(), []);
});

test('a host run gets the folders of an earlier one, but nothing that it left or still writes', async (context) => {
  const { files } = realStore(context);
  const inputs = { 'a/0/x': 'data:,input' };
  const first = (await run(files, 'first', inputs, true)).workspace;
  // What a child that was left behind has for its working folder.
  const [held, kept] = [`${first.inputsPath}/a`, `${first.outputsPath}/out`].map((path) =>
    fs.openSync(path, 'r'),
  );
  context.defer(() => [held, kept].map((descriptor) => fs.closeSync(descriptor)));
  await files.removeWorkspace('first');
  assert.deepEqual(await files.workspaces(), []);

  const second = (await run(files, 'second', inputs, true)).workspace;
  assert.equal(inodeOf(`${second.inputsPath}/a`), fs.fstatSync(held).ino);
  assert.notEqual(inodeOf(`${second.outputsPath}/out`), fs.fstatSync(kept).ino);
  fs.writeFileSync(`${second.inputsPath}/a/stray`, '');
  await files.removeWorkspace('second');

  const third = (await run(files, 'third', { 'a/0/y': 'data:,other' }, true)).workspace;
  assert.deepEqual(fs.readdirSync(third.inputsPath, { recursive: true }), ['a', 'a/0', 'a/0/y']);
});

test('pipes, names that are not UTF-8 and endless files are refused by name, and can be removed', async (context) => {
  const { files, disk, folder } = realStore(context);
  const cases: [RegExp, (output: string) => unknown][] = [
    [/"out\/output" is a pipe/, (output) => execFileSync('mkfifo', [output])],
    [
      /"out\/output\/p" is a pipe/,
      (output) => execFileSync('sh', ['-c', 'mkdir "$0" && mkfifo "$0/p"', output]),
    ],
    [/limit of 100 levels/, (output) => disk.makeFolder(output + '/d'.repeat(101))],
  ];
  if (process.platform === 'linux') {
    cases.push(
      [/not UTF-8/, (output) => fs.mkdirSync(Buffer.from(`${output}/\xff`, 'latin1'), { recursive: true })],
      [/larger than the whole disk/, (output) => execFileSync('truncate', ['-s', '15T', output])],
    );
  }
  for (const [message, produce] of cases) {
    const { workspace, output } = await run(files);
    produce(output);
    await assert.rejects(workspace.store('out', 'output', true), { name: 'Refused', message });
    await files.removeWorkspace('run');
  }
  for (const name of ['work', 'incoming', 'leftovers']) assert.deepEqual(disk.list(join(folder, name)), []);
});

test('a folder that is swapped for a link while we read or remove it leads nowhere', async (context) => {
  const { files, disk, outside } = realStore(context);
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) disk.write(`${outside}/${name}`, 'private');
  const { workspace, output } = await run(files);
  const swap = (from: string, to: string) => {
    try {
      fs.renameSync(`${output}/sub`, `${dirname(output)}/${to}`);
      fs.renameSync(`${dirname(output)}/${from}`, `${output}/sub`);
    } catch {
      // It has been removed already.
    }
  };
  const outcomes = new Set<string>();
  // Each round swaps one turn of the event loop later, so every gap between two system calls gets its turn.
  for (let round = 0; round < 240; round++) {
    await run(files);
    for (const name of names) disk.write(`${output}/sub/${name}`, 'own');
    disk.makeLink(`${dirname(output)}/link`, outside);
    const work = round % 2 ? files.removeWorkspace('run') : workspace.store('out', 'output', false);
    const outcome = work.catch((error: Error) => error);
    for (let turn = 0; turn < round / 6; turn++) await fs.promises.stat(outside);
    swap('link', 'real');
    const result = await outcome;
    if (round % 2 === 0) outcomes.add(result instanceof Refused ? 'refused' : 'stored');
    if (result && 'uri' in result) assert.doesNotMatch(await textOf(files, result.uri), /private/);
    assert.deepEqual(disk.list(outside), names);
  }
  assert.deepEqual(outcomes, new Set(['refused', 'stored']));
});

test('a killed upload leaves nothing behind, and a live one is left alone', async (context) => {
  const { reopen, folder, disk } = realStore(context);
  const script = `setInterval(() => {}, 1000);
    await files.put((async function* () { yield Buffer.alloc(1e6); await new Promise(() => {}); })());`;
  const child = withStore(context, folder, script);
  const incoming = () => disk.list(join(folder, 'incoming')) ?? [];
  await until(() => fs.statSync(join(folder, 'incoming', incoming()[0] ?? '-')).size > 1000);
  await reopen().sweep(listed(), 0);
  assert.equal(incoming().length, 1);
  child.kill('SIGKILL');
  await once(child, 'exit');
  await reopen().space();
  assert.deepEqual([incoming(), disk.list(join(folder, 'payloads'))], [[], []]);
});

test('an abort ends an upload whose sender has stalled', async (context) => {
  const { files, folder, disk } = realStore(context);
  const abort = new AbortController();
  async function* stalled() {
    yield Buffer.from(LARGE);
    abort.abort();
    await new Promise(() => {});
  }
  await assert.rejects(files.put(stalled(), { signal: abort.signal }), { name: 'AbortError' });
  assert.deepEqual(disk.list(join(folder, 'incoming')), []);
});

test('a held list survives a crash, less the line that was being written', async (context) => {
  const { files, reopen, folder } = realStore(context);
  const entry = { uri: 'data:,', size: 0, output: 'out' };
  await files.workspace('run').hold([entry, entry]);
  fs.appendFileSync(join(folder, 'work/run/held.jsonl'), '[{"uri":"da');
  const workspace = reopen().workspace('run');
  assert.equal((await all(workspace.held())).length, 2);
  assert.equal(await workspace.hold([entry]), 2);
  assert.deepEqual(await all(workspace.held()), [entry, entry, entry]);
});

test('a payload that a killed sweep had taken aside comes back', async (context) => {
  const { files, reopen, folder, pathOf } = realStore(context);
  const { uri } = await files.put([Buffer.from('kept')]);
  fs.renameSync(pathOf(uri), join(folder, 'condemned', basename(pathOf(uri))));
  assert.equal(await textOf(reopen(), uri), 'kept');
});

test('what is stored or accepted during a sweep survives it, by this agent or another', async (context) => {
  const { files, reopen, clock } = realStore(context);
  const content = [Buffer.from('contested')];
  for (let round = 0; round < 300; round++) {
    const writer = round % 2 ? files : reopen();
    await writer.space();
    const { uri } = await files.put(content);
    clock.now += 1000;
    const sweeping = files.sweep(listed(), 0);
    for (let turn = 0; turn < round % 13; turn++) await fs.promises.stat('.');
    const promised = await (round % 3 ? writer.put(content) : writer.accept(uri).catch(() => undefined));
    await sweeping;
    if (promised) assert.equal(await textOf(files, uri), 'contested');
  }
});

test('a store of a newer format is refused and left as it is', async (context) => {
  const folder = tempDir(context, { 'format.json': '{"version":2}' });
  const { files, disk } = realStore(context, { folder });
  await assert.rejects(files.put([]), { name: 'Refused', message: /format 2.*upgrade/ });
  assert.deepEqual(disk.list(folder), ['format.json']);
});

test('a reader that stops early leaves no file open', async (context) => {
  const { files, disk } = realStore(context);
  const { workspace, output } = await run(files);
  for (const name of ['a', 'b', 'c']) disk.write(`${output}/sub/${name}`, randomBytes(600_000));
  const uris = [
    await workspace.store('out', 'output', false),
    await workspace.store('out', 'output/sub/a', false),
  ];
  const before = disk.list('/dev/fd')?.length;
  for (const { uri } of uris) {
    for (let wanted = 1; wanted < 12; wanted++) {
      let chunks = 0;
      for await (const _ of files.read(uri)) if (++chunks === wanted) break;
    }
  }
  assert.equal(disk.list('/dev/fd')?.length, before);
});

test('memory stays far below the size of a file that passes through', async (context) => {
  const script = `const before = process.resourceUsage().maxRSS;
    const { uri } = await files.put(Array(400).fill(Buffer.alloc(2 ** 20)));
    await files.workspace('run').stage({ inputs: [{ path: 'x', uri }], outputs: [], copy: false });
    let size = 0;
    for await (const chunk of files.read(uri)) size += chunk.length;
    console.log(JSON.stringify([size / 2 ** 20, (process.resourceUsage().maxRSS - before) / 1024]));`;
  const [size, growth] = JSON.parse(await text(withStore(context, tempDir(context), script).stdout));
  assert.equal(size, 400);
  assert.ok(growth < 120, `it grew by ${growth} MiB`);
});

test.run();

// These mount a disk and change user, which the rig allows only as root, in namespaces of its own.
const asRoot = suite('the file store under limits', { needs: ['sandbox'] });

asRoot('a full disk is an outage that loses nothing, and a sweep ends it', async (context) => {
  const folder = tempDir(context);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', folder]);
  context.defer(() => execFileSync('umount', [folder]));
  const { files, reopen, clock, disk } = realStore(context, { folder });
  const full = { name: 'Unavailable', message: /is full/ };
  const kept = await files.put([Buffer.from('kept')]);
  await files.put([Buffer.from(LARGE)]);
  const { workspace, output } = await run(files);
  disk.write(output, 'result');
  const entry = { ...kept, output: 'out' };
  await workspace.hold([entry]);

  await assert.rejects(files.put([randomBytes(2 ** 20)]), full);
  assert.deepEqual(disk.list(join(folder, 'incoming')), []);
  assert.throws(() => disk.write(join(folder, 'ballast'), randomBytes(2 ** 20)), { code: 'ENOSPC' });
  await assert.rejects(workspace.store('out', 'output', true), full);
  await assert.rejects(workspace.hold(Array(100).fill(entry)), full);
  await assert.rejects(run(files, 'next', { x: 'data:,x' }), full);
  assert.equal((await files.space()).freeBytes, 0);

  clock.now += 1000;
  assert.deepEqual(await reopen().sweep(listed(), 0), { removed: 1, freedBytes: LARGE.length });
  assert.equal(await textOf(files, (await workspace.store('out', 'output', true)).uri), 'result');
  assert.equal(await workspace.hold([entry]), 1);
  assert.equal(await textOf(files, kept.uri), 'kept');
});

asRoot(
  "an agent that is not root copies root's outputs, and sets aside what it cannot remove",
  async (context) => {
    const NOBODY = 65_534;
    const folder = tempDir(context);
    fs.chownSync(folder, NOBODY, NOBODY);
    const { files, disk, pathOf } = realStore(context, { folder });
    async function asNobody<T>(work: () => Promise<T>): Promise<T> {
      process.seteuid?.(NOBODY);
      try {
        return await work();
      } finally {
        process.seteuid?.(0);
      }
    }
    const { workspace, output } = await asNobody(() => run(files));
    disk.write(`${output}/large`, LARGE);
    fs.writeFileSync(`${output}-private`, 'x', { mode: 0o600 });
    await asNobody(async () => {
      const { uri } = await workspace.store('out', 'output', true);
      assert.equal(fs.statSync(`${pathOf(uri)}/large`).uid, NOBODY);
      await assert.rejects(workspace.store('out', 'output-private', true), {
        name: 'Refused',
        message: /chmod/,
      });
      await run(files);
      disk.write(`${output}/read-only/file`, 'x');
      fs.chmodSync(`${output}/read-only`, 0o555);
      await files.removeWorkspace('run');
      assert.deepEqual(await files.workspaces(), []);
      assert.equal(disk.list(join(folder, 'leftovers'))?.length, 1);
    });
    await files.sweep(listed(), 0);
    assert.deepEqual(disk.list(join(folder, 'leftovers')), []);
  },
);

asRoot.run();
