import * as assert from 'uvu/assert';
import { fakeRecords } from '../../../adapters/memory/records.ts';
import { openOne, originsIn, result } from '../../contracts/links-samples.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';

const test = suite("a pipeline's record and streams that do not match", { needs: ['nats'] });

/** A pipeline with one result, and the means to take from it. */
async function stored(scope: Scope) {
  const { url } = await startNats(scope);
  const links = linksTo(scope, url);
  const { log } = await openOne(links);
  await log.append([result(log, 1)]);
  const client = await plainClient(scope, url);
  const { streams } = await client.jetstreamManager();
  const names = async () => (await streams.names().next()).filter((name) => name.startsWith('troupe_p_'));
  return { url, links, client, streams, names, key: log.key };
}

const afterCut = () => ({
  history: { sync: false, cuts: { count: 1, isRecent: true }, reservations: fakeRecords<any>() },
});

test('streams that outlived the record are taken over with their values', async (context) => {
  const { url, streams, names, key } = await stored(context);
  const before = await names();
  await streams.delete('troupe_pipelines');
  const links = linksTo(context, url);
  const { log } = await openOne(links);
  assert.equal([log.key, await originsIn(log), await names()], [key, ['s1'], before]);
  assert.match(links.notices[0].message, 'lost the record of pipeline p');
});

test('a purge removes them', async (context) => {
  const { url, streams, names } = await stored(context);
  await streams.delete('troupe_pipelines');
  const links = linksTo(context, url);
  await links.purge('p');
  assert.equal(await names(), []);
  assert.equal(await originsIn((await openOne(links)).log), []);
});

test('after a power cut, streams that the record outlived are made again', async (context) => {
  const { url, streams, names } = await stored(context);
  const before = await names();
  for (const name of before) await streams.delete(name);
  const links = linksTo(context, url, afterCut());
  assert.equal(await (await links.find('p'))?.tasks.get('t')?.inbox.extent(), { first: 1, last: 0 });
  assert.equal([await names(), links.notices.length], [before, before.length]);
});

test("after a power cut, a record from before a purge takes its subjects back from the pipeline's next life", async (context) => {
  const { url, links, client, streams, names, key } = await stored(context);
  const before = await names();
  const record = await streams.getMessage('troupe_pipelines', { last_by_subj: 'troupe.store.pipelines.*' });
  await links.purge('p');
  await openOne(links);
  await client.jetstream().publish(record.subject, record.data);
  const { log } = await openOne(linksTo(context, url, afterCut()));
  assert.equal([log.key, await names()], [key, before]);
});

test.run();
