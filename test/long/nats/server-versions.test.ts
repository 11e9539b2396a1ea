import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { externalServer } from '../../../adapters/nats/index.ts';
import { ownServer } from '../../support/nats/own-server.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { openOne, originsIn, rejects, result } from '../../contracts/links-samples.ts';
import { linksTo } from '../../support/nats/helpers.ts';
import { findProgram, startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('versions of nats-server', {
  needs: ['nats-server-2.9', 'nats-server-2.10', 'nats-server-newest'],
});

function placeWith(scope: Scope, line: string, place = tempDir(scope)): string {
  symlinkSync(findProgram(`nats-server-${line}`) ?? '', join(place, 'nats-server'));
  return place;
}

/** Appends one value with the first of these servers that will do, and gives all that the log holds. */
async function addOne(scope: Scope, folder: string, lines: string[], sync?: boolean): Promise<string[]> {
  const places = lines.map((line) => placeWith(scope, line));
  const links = linksTo(scope, ownServer({ folder, places, sync }));
  try {
    const { log } = await openOne(links);
    await log.append([result(log, (await originsIn(log)).length + 1)]);
    return await originsIn(log);
  } finally {
    await links.close();
  }
}

function contentsOf(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => statSync(join(folder, name)).isFile())
    .map((name) => `${name} ${readFileSync(join(folder, name), 'hex')}`);
}

test('by default a server that cannot flush is passed over for one that does', async (context) => {
  const folder = tempDir(context);
  assert.equal(await addOne(context, folder, ['2.9'], false), ['s1']);
  assert.not.match(readFileSync(join(folder, 'nats-server.conf'), 'utf8'), 'sync_interval');
  assert.equal(await addOne(context, folder, ['2.9', '2.10']), ['s1', 's2']);
  assert.match(readFileSync(join(folder, 'nats-server.conf'), 'utf8'), 'sync_interval: always');
});

test('a maintained server is preferred, and takes over the store of an older one', async (context) => {
  const folder = tempDir(context);
  await addOne(context, folder, ['2.9'], false);
  await addOne(context, folder, ['2.10']);
  assert.equal(await addOne(context, folder, ['2.10', 'newest']), ['s1', 's2', 's3']);
  await rejects(addOne(context, folder, ['2.10']), Refused, /since that version wrote/);
});

test('with only such a server, pipelines wait with the command that mends it, and then go on', async (context) => {
  const places = [placeWith(context, '2.9'), tempDir(context)];
  const backoff = { firstMs: 20, longestMs: 20 };
  const links = linksTo(context, ownServer({ folder: tempDir(context), places, backoff }));
  await rejects(
    openOne(links),
    Refused,
    /2\.10 or later.*power cut.*nats-server is 2\.9.*troupe doctor --fix/,
  );
  placeWith(context, '2.10', places[1]);
  await until(() => openOne(links));
});

for (const record of ['names', 'does not name']) {
  test(`a store is not opened by an older server than wrote it, if its record ${record} that one`, async (context) => {
    const folder = tempDir(context);
    await addOne(context, folder, ['2.10'], false);
    const path = join(folder, 'server.json');
    const { line, ...rest } = JSON.parse(readFileSync(path, 'utf8'));
    assert.is(line, '2.10');
    if (record !== 'names') writeFileSync(path, JSON.stringify(rest));

    const before = contentsOf(join(folder, 'jetstream'));
    await rejects(
      addOne(context, folder, ['2.9'], false),
      Refused,
      /2\.10 or later, since that version wrote/,
    );
    assert.equal(contentsOf(join(folder, 'jetstream')), before);
    assert.equal(await addOne(context, folder, ['2.9', '2.10'], false), ['s1', 's2']);
  });
}

test('a store from a release that set-up does not bring says where to get it', async (context) => {
  const folder = tempDir(context, { 'server.json': '{"format":1,"password":"a","line":"2.99"}' });
  await rejects(addOne(context, folder, ['2.10']), Refused, /2\.99 or later.*is 2\.10.*releases on PATH/);
});

test("a user's own server that cannot flush works, and is warned of", async (context) => {
  for (const [line, notices] of [
    ['2.9', ['nats.unflushed']],
    ['2.10', []],
  ] as const) {
    const { url } = await startNats(context, { program: `nats-server-${line}` });
    const links = linksTo(context, externalServer({ urls: [url] }));
    await openOne(links);
    assert.equal(
      links.notices.map(({ type }) => type),
      notices,
    );
  }
});

test.run();
