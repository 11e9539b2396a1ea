import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { privateServer } from '../../../adapters/nats/index.ts';
import { collect, openOne, originsIn, result, specOf } from '../../contracts/links-samples.ts';
import { findProgram } from '../../support/rig-programs.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { linksTo, persist } from '../../support/nats/helpers.ts';
import { workThroughKills } from '../../support/nats/kills.ts';

// 2.10 has another file store than 2.9, which forgets other things in a kill.
const program = 'nats-server-2.10';
const test = suite('NATS 2.10', { needs: [program], timeoutMs: 180_000 });

test('what was replaced and then deleted stays deleted through a kill', async (context) => {
  const server = await startNats(context, { program });
  const links = linksTo(context, server.url);
  const { notes } = await openOne(links);
  await notes.put('stays', 'here');
  for (const item of ['first', 'second']) await notes.put('goes', item);
  await notes.delete('goes');
  await links.open(specOf('purged'));
  await links.purge('purged');

  await server.kill();
  await server.start();
  assert.equal(await persist(() => collect(notes.all())), ['here']);
  assert.equal(await links.pipelines(), ['p']);
});

test('nothing is lost or doubled when the server is killed during writes and trims', async (context) => {
  const done = await workThroughKills(context, 10, program);
  for (const [kind, count] of Object.entries(done)) assert.ok(count > 0, kind);
});

test('the private server takes the setting that flushes every write', async (context) => {
  const place = tempDir(context);
  symlinkSync(findProgram(program) ?? program, join(place, 'nats-server'));
  const folder = tempDir(context);
  const server = privateServer({ folder, places: [place], sync: true });
  const { log } = await openOne(linksTo(context, server));
  await log.append([result(log, 1)]);
  assert.equal(await originsIn(log), ['s1']);
  assert.match(readFileSync(join(folder, 'nats-server.conf'), 'utf8'), 'sync_interval: always');
});

test.run();
