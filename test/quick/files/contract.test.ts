import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import tar from 'tar-stream';
import { fakeFiles } from '../../../adapters/memory/files.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { all, listed, realStore, run, textOf } from '../../support/files/stores.ts';

type Subject = Pick<ReturnType<typeof realStore>, 'files' | 'disk' | 'clock' | 'damage' | 'outside'>;

contract('on disk', (scope) => realStore(scope));
contract('on disk, flushed', (scope) => realStore(scope, { sync: true }));
contract('in memory', () => {
  const clock = { now: 0 };
  const files = fakeFiles({ now: () => clock.now });
  return { files, disk: files.disk, clock, damage: (uri) => files.damage(uri), outside: '/outside' };
});

function contract(where: string, make: (scope: Scope) => Subject) {
  const declare = suite(`the file store ${where}`);
  const test = (name: string, body: (subject: Subject) => Promise<void>) =>
    declare(name, (context) => body(make(context)));
  const bytes = (text: string) => [Buffer.from(text)];

  test('a file is addressed by its SHA-256, whatever its size and chunks', async ({ files }) => {
    for (const size of [0, 5, 256 * 1024, 256 * 1024 + 1, 700_000]) {
      const content = randomBytes(size);
      const digest = createHash('sha256').update(content).digest('hex');
      const payload = await files.put([content.subarray(0, 3), content.subarray(3)]);
      const uri = `koalja-file://troupe/${digest}?dir=false#output/upload-${digest.slice(0, 6)}`;
      assert.deepEqual(payload, { uri, size });
      assert.ok(content.equals(await buffer(files.read(uri))));
    }
  });

  test('an upload past its limit, aborted or broken keeps nothing', async ({ files, clock }) => {
    await assert.rejects(files.put(bytes('12345'), { maxBytes: 4 }), {
      name: 'Refused',
      message: /limit of 4/,
    });
    await assert.rejects(files.put(bytes('a'), { signal: AbortSignal.abort() }), { name: 'AbortError' });
    const reset = Object.assign(new Error('reset'), { code: 'ECONNRESET', syscall: 'read' });
    function* broken() {
      yield randomBytes(600_000);
      throw reset;
    }
    await assert.rejects(files.put(broken()), (error) => error === reset);
    await files.put(bytes('1234'), { maxBytes: 4 });
    clock.now += 1;
    assert.deepEqual(await files.sweep(listed(), 0), { removed: 1, freedBytes: 4 });
  });

  test('up to 1 KiB rides in the URI, and more is stored', async ({ files }) => {
    assert.deepEqual(await files.putSmall(Buffer.from('hi'), 'a/b'), {
      uri: 'data:a/b;base64,aGk=',
      size: 2,
    });
    assert.match((await files.putSmall(Buffer.alloc(1024), 'a/b')).uri, /^data:/);
    assert.match((await files.putSmall(Buffer.alloc(1025), 'a/b')).uri, /^koalja-file:/);
    assert.deepEqual(await files.accept('data:,a%20b'), { uri: 'data:,a%20b', size: 3 });
    const long = await files.accept(`data:,${'x'.repeat(2 ** 21)}`);
    assert.match(long.uri, /^koalja-file:/);
    assert.deepEqual(await files.accept(long.uri), { uri: long.uri, size: 2 ** 21 });
  });

  test("an executor's URI is refused unless it names a payload that we have", async ({ files }) => {
    await assert.rejects(files.accept('file:///a'), { name: 'Refused' });
    await assert.rejects(files.accept(`koalja-file://troupe/${'0'.repeat(64)}?dir=false#a`), {
      name: 'Corrupt',
    });
  });

  test('staging gives inputs and empty outputs, and starts afresh each time', async ({ files, disk }) => {
    const { uri } = await files.put(bytes('stored'));
    for (const copy of [false, true]) {
      const { workspace, output } = await run(
        files,
        'run',
        { 'a/0/x/y': uri, 'a/1/z': 'data:,inline' },
        copy,
      );
      assert.equal(disk.readText(`${workspace.inputsPath}/a/0/x/y`), 'stored');
      assert.equal(disk.readText(`${workspace.inputsPath}/a/1/z`), 'inline');
      assert.deepEqual(disk.list(`${workspace.outputsPath}/out`), []);
      assert.equal(await workspace.hold([{ uri, size: 6, output: 'out' }]), 0);
      disk.write(`${output}/deep/file`, 'left over');
    }
    assert.deepEqual(await files.workspaces(), ['run']);
    await files.removeWorkspace('run');
    await files.removeWorkspace('run');
    assert.deepEqual(await files.workspaces(), []);
    assert.equal(await textOf(files, uri), 'stored');
  });

  test('an output can be stored again, and outlives its workspace', async ({ files, disk }) => {
    for (const content of ['small', 'large'.repeat(100_000)]) {
      const { workspace, output } = await run(files);
      disk.write(output, content);
      const payload = await workspace.store('out', 'output', true);
      assert.match(payload.uri, /\?dir=false#output$/);
      assert.equal(payload.size, content.length);
      assert.deepEqual(await workspace.store('out', 'output', true), payload);
      await files.removeWorkspace('run');
      assert.equal(await textOf(files, payload.uri), content);
    }
  });

  test('a file name that is shell syntax does not reach the URI', async ({ files, disk }) => {
    const { workspace, output } = await run(files);
    disk.write(`${output}/-a $(b).txt`, 'x');
    assert.match((await workspace.store('out', 'output/-a $(b).txt', false)).uri, /#output\/_a___b_\.txt$/);
  });

  test('a folder keeps its files, modes, empty folders and inner links', async ({ files, disk }) => {
    const { workspace, output } = await run(files);
    disk.write(`${output}/bin/run me`, '#!/bin/sh', { executable: true });
    disk.write(`${output}/data`, 'abc');
    disk.makeFolder(`${output}/empty`);
    disk.makeLink(`${output}/bin/up`, '../data');
    const { uri, size } = await workspace.store('out', 'output', true);
    // This pins the stored format.
    assert.equal(
      uri,
      'koalja-file://troupe/9a91817d9fc84614d223754b6e17cea752cc5edfbb2810a211f06e259cf78943?dir=true#output',
    );
    assert.equal(size, 12);
    assert.equal((await files.accept(uri)).size, 12);

    const entries = [];
    for await (const entry of Readable.from(files.read(uri)).pipe(tar.extract() as never) as tar.Extract) {
      const { name, mode, linkname } = entry.header;
      entries.push([name, linkname ?? mode?.toString(8), (await buffer(entry)).toString()]);
    }
    assert.deepEqual(entries, [
      ['bin/', '755', ''],
      ['bin/run me', '755', '#!/bin/sh'],
      ['bin/up', '../data', ''],
      ['data', '644', 'abc'],
      ['empty/', '755', ''],
    ]);
    const next = await run(files, 'next', { 'in/0/output': uri });
    assert.deepEqual(disk.list(`${next.workspace.inputsPath}/in/0/output`), ['bin', 'data', 'empty']);
  });

  test('a missing output is NotFound, and every way out of its folder is refused by name', async (subject) => {
    const { files, disk, outside } = subject;
    disk.write(`${outside}/private`, 'not for executors');
    const { workspace, output } = await run(files);
    await assert.rejects(workspace.store('out', 'output', true), {
      name: 'NotFound',
      message: /out\/output/,
    });
    disk.makeLink(output, outside);
    for (const path of ['output', 'output/private', '../../inputs', `${outside}/private`]) {
      await assert.rejects(workspace.store('out', path, true), { name: 'Refused' }, path);
    }
    for (const target of [outside, '../..', '../../output', 'top/..']) {
      await run(files);
      disk.makeLink(`${output}/sub/top`, '..');
      disk.makeLink(`${output}/sub/way`, target);
      await assert.rejects(
        workspace.store('out', 'output', true),
        { name: 'Refused', message: /sub\/way/ },
        target,
      );
    }
    await assert.rejects(workspace.store('..', 'inputs', true), { name: 'Refused' });
    await assert.rejects(run(files, 'run', { '../x': 'data:,' }), { name: 'Refused' });
    for (const name of ['', '.', '..', 'a/b'])
      await assert.rejects(files.removeWorkspace(name), { name: 'Refused' });
  });

  test('a damaged payload is never passed on, and storing it again repairs it', async (subject) => {
    const { files, disk, damage, outside } = subject;
    for (const [inner, content] of [
      ['', 'small'],
      ['', 'large'.repeat(100_000)],
      ['/in-folder', 'text'],
    ] as const) {
      const produce = async () => {
        const { workspace, output } = await run(files);
        disk.write(output + inner, content);
        return (await workspace.store('out', 'output', false)).uri;
      };
      const uri = await produce();
      damage(uri);
      await assert.rejects(textOf(files, uri), { name: 'Corrupt', message: /checksum/ });
      await assert.rejects(files.copyTo(uri, `${outside}/copy`), { name: 'Corrupt' });
      assert.deepEqual(disk.list(outside) ?? [], []);
      await assert.rejects(run(files, 'next', { 'in/0/x': uri }), { name: 'Corrupt' });
      assert.deepEqual(disk.list(files.workspace('next').inputsPath), []);

      assert.equal(await produce(), uri);
      const { workspace } = await run(files, 'next', { 'in/0/x': uri });
      assert.equal(disk.readText(`${workspace.inputsPath}/in/0/x${inner}`), content);
    }
  });

  test('copyTo makes missing folders, and leaves a folder with content alone', async ({
    files,
    disk,
    outside,
  }) => {
    await files.copyTo((await files.put(bytes('one'))).uri, `${outside}/new/one`);
    await files.copyTo('data:,two', `${outside}/new/two`);
    await assert.rejects(files.copyTo('data:,three', `${outside}/new`), { name: 'Refused' });
    assert.deepEqual(disk.list(outside), ['new']);
    assert.deepEqual(
      disk.list(`${outside}/new`)?.map((name) => disk.readText(`${outside}/new/${name}`)),
      ['one', 'two'],
    );
  });

  test('calls to hold get consecutive places, even at once and with nothing staged', async ({ files }) => {
    const entry = (size: number) => ({ uri: 'data:,', size, output: 'out', name: 'line\nbreak' });
    assert.deepEqual(await all(files.workspace('run').held()), []);
    const batches = [[entry(0), entry(1)], [], [entry(2)], [entry(3)]];
    assert.deepEqual(
      await Promise.all(batches.map((batch) => files.workspace('run').hold(batch))),
      [0, 2, 2, 3],
    );
    assert.deepEqual(await all(files.workspace('run').held()), batches.flat());
    await files.removeWorkspace('run');
    assert.equal(await files.workspace('run').hold([entry(0)]), 0);
  });

  test('a workspace knows what its run wrote, and stays abandoned until it is staged again', async ({
    files,
    disk,
  }) => {
    const workspace = files.workspace('run');
    const layout = { inputs: [], outputs: ['out'], copy: false };
    await workspace.abandon();
    assert.deepEqual([await files.workspaces(), await workspace.writtenBytes()], [[], 0]);

    await workspace.stage(layout);
    disk.write(`${workspace.outputsPath}/out/deep/file`, randomBytes(2 ** 20));
    const held = { output: 'out', ...(await files.put([randomBytes(2 ** 20)])) };
    await workspace.hold([held, held]);
    assert.equal(Math.round((await workspace.writtenBytes()) / 2 ** 20), 2);

    assert.equal(await workspace.isAbandoned(), false);
    await workspace.abandon();
    assert.equal(await files.workspace('run').isAbandoned(), true);
    await workspace.stage(layout);
    assert.equal(await workspace.isAbandoned(), false);
  });

  test('a sweep removes only what is not needed, held or recent', async ({ files, clock }) => {
    const put = (text: string) => files.put(bytes(text));
    const [needed, held, again, accepted, during, heldLate, committed, unused] = [
      await put('needed'),
      await put('held'),
      await put('again'),
      await put('accepted'),
      await put('during'),
      await put('held late'),
      await put('committed'),
      await put('unused'),
    ];
    await files.workspace('a').hold([{ ...held, output: 'out' }]);
    await files.workspace('b').hold([{ ...committed, output: 'out' }]);
    clock.now += 10_000;
    await put('again');
    await files.accept(accepted.uri);
    clock.now += 1000;
    async function* uris() {
      yield* ['data:,x', needed.uri.replace(/#.*/, '#other-name')];
      await put('during');
      await files.removeWorkspace('b');
      await files.workspace('c').hold([{ ...heldLate, output: 'out' }]);
    }
    assert.deepEqual(await files.sweep(uris(), 5000), { removed: 1, freedBytes: 6 });
    for (const { uri, size } of [needed, held, again, accepted, during, heldLate, committed]) {
      assert.equal((await textOf(files, uri)).length, size);
    }
    await assert.rejects(textOf(files, unused.uri), { name: 'Corrupt', message: /missing/ });
  });

  test('a sweep spares what is stored during it, even if the clock was set back', async ({
    files,
    clock,
  }) => {
    let uri = '';
    async function* uris() {
      yield 'data:,';
      clock.now -= 3_600_000;
      uri = (await files.put(bytes('during'))).uri;
    }
    await files.sweep(uris(), 5000);
    assert.equal(await textOf(files, uri), 'during');
  });

  test('a sweep removes nothing if the list of what is needed fails', async ({ files, clock }) => {
    const { uri } = await files.put(bytes('kept'));
    clock.now += 1000;
    async function* uris() {
      yield 'data:,';
      throw new Error('no list');
    }
    await assert.rejects(files.sweep(uris(), 0), /no list/);
    assert.equal(await textOf(files, uri), 'kept');
    const { freeBytes, totalBytes } = await files.space();
    assert.ok(freeBytes > 0 && freeBytes < totalBytes);
  });

  declare.run();
}
