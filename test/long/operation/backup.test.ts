import { existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import * as assert from 'uvu/assert';
import { backUp } from '../../../adapters/storage/state/backup.ts';
import { openStateFolder } from '../../../adapters/storage/state/index.ts';
import { restore } from '../../../adapters/storage/state/restore.ts';
import { troupe } from '../../support/agent.ts';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
} from '../../support/pipelines.ts';
import { failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('backup and restore', { needs: ['nats'], timeoutMs: 120_000 });

const STAMP = '{"version":1,"versionKey":"k","agentName":"a"}';

async function backupOf(folder) {
  const sink = new PassThrough();
  return (await Promise.all([buffer(sink), backUp(folder, sink, async () => undefined)]))[0];
}

async function archiveOf(...entries) {
  const archive = pack();
  for (const [header, text = ''] of entries) archive.entry(header, text);
  archive.finalize();
  return gzipSync(await buffer(archive));
}

test('refuses while anything writes; then a restored folder has the results, and works off the backlog', async (context) => {
  const agent = await startPipelineAgent(context);
  const script = `mkdir ${OUT} && cp ${IN} "${OUT}/é ${'long'.repeat(40)}" && ln -s gone ${OUT}/link`;
  const read = shell('read', 'fold', `cat ${IN}/*long* > ${OUT}`);
  await agent.apply(pipeline('p', [fileDrop(), shell('fold', 'drop', script), read]));
  await agent.drop('p/drop', 'before');
  await finalResults(agent, 'p/read/out');
  const [folded] = await agent.results('p/fold/out');
  await agent.control.stop({ name: 'p' });
  await agent.drop('p/drop', 'waiting');

  const place = tempDir(context);
  const file = join(place, 'state.tar.gz');
  assert.match((await agent.attempt(['backup', file])).stderr, 'consistent only while it is stopped');
  await agent.kill();
  assert.match((await agent.attempt(['backup', file])).stderr, 'its nats-server may still write');
  assert.equal(readdirSync(place), []);
  await agent.start();
  await agent.results('p/read/out');
  await agent.stop();
  await agent.run(['backup', file]);
  assert.is(statSync(file).mode & 0o777, 0o600);
  assert.match((await agent.attempt(['backup', file])).stderr, 'exists');
  assert.match((await agent.attempt(['restore', file])).stderr, 'is not empty');

  const piped = await agent.attempt(['backup', '-']);
  const stateDir = join(place, 'restored');
  assert.is((await troupe(['restore', '-', '--state-dir', stateDir], { input: piped.bytes })).code, 0);
  const heir = await startPipelineAgent(context, { stateDir });
  await heir.control.start({ name: 'p' });
  assert.equal(await finalResults(heir, 'p/read/out'), ['before', 'waiting']);
  assert.equal([heir.name, (await heir.results('p/fold/out'))[0]], [agent.name, folded]);
});

test('keeps what a run has published, but not its unfinished output, and follows no link silently', async (context) => {
  const folder = tempDir(context, {
    'troupe.json': STAMP,
    'files/work/run/held.jsonl': 'held',
    'files/work/run/outputs/out/output': 'half',
  });
  const into = tempDir(context);
  await restore(into, Readable.from([await backupOf(folder)]));
  assert.equal(readdirSync(join(into, 'files/work/run')), ['held.jsonl']);
  symlinkSync(tempDir(context), join(folder, 'nats'));
  assert.match((await failureOf(backupOf(folder))).message, /nats is a symbolic link/);
});

test('a backup that is cut short, altered, newer or foreign restores nothing', async (context) => {
  const good = await backupOf(tempDir(context, { 'troupe.json': STAMP }));
  const altered = Buffer.from(good);
  altered[good.length - 6] ^= 1;
  const outside = tempDir(context);
  const stamp = (version) => [{ name: 'troupe-backup.json' }, JSON.stringify({ version })];
  const folders = ['state/files', 'state/files/payloads'].map((name) => [{ name, type: 'directory' }]);
  const link = [{ name: 'state/files/payloads/link', type: 'symlink', linkname: outside }];
  const cases: [Buffer, RegExp][] = [
    [good.subarray(0, -4), /cut short/],
    [good.subarray(0, 60), /cut short/],
    [altered, /damaged/],
    [Buffer.from('plain text'), /not from "troupe backup"/],
    [await archiveOf([{ name: 'photo.jpg' }]), /not a backup/],
    [await archiveOf(stamp(1)), /not a backup/],
    [await archiveOf(stamp(2)), /newer Troupe \(format 2/],
    [await archiveOf(stamp(1), [{ name: 'state/troupe.json' }, '{"version":2}']), /newer Troupe/],
    [await archiveOf(stamp(1), [{ name: 'state/../escaped' }]), /outside its folders/],
    [
      await archiveOf(stamp(1), ...folders, link, [{ name: `${link[0].name}/escaped` }]),
      /outside its folders/,
    ],
  ];
  for (const [bytes, reason] of cases) {
    const into = tempDir(context);
    assert.match((await failureOf(restore(into, Readable.from([bytes])))).message, reason);
    assert.equal([readdirSync(into), readdirSync(outside)], [[], []]);
  }
});

test('no agent starts on a restore that was cut short', async (context) => {
  const folder = tempDir(context, { 'restoring/troupe.json': STAMP });
  assert.match((await failureOf(openStateFolder(folder))).message, 'cut short');
  assert.not.ok(existsSync(join(folder, 'troupe.json')));
});

test.run();
