import * as assert from 'uvu/assert';
import { collect, openOne, specOf } from '../../contracts/links-samples.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { linksTo, persist } from '../../support/nats/helpers.ts';
import { workThroughKills } from '../../support/nats/kills.ts';

// These have other file stores than 2.9, which forget other things in a kill.
for (const program of ['nats-server-2.10', 'nats-server-newest']) {
  const test = suite(program, { needs: [program], timeoutMs: 180_000 });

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

  test.run();
}
