import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { type PrivateServerOptions } from '../../../adapters/nats/index.ts';
import { ownServer } from '../../support/nats/own-server.ts';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { openOne, originsIn, range, rejects, result } from '../../contracts/links-samples.ts';
import { linksTo, persist } from '../../support/nats/helpers.ts';
import { docker, engine, findProgram, importBusybox } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

// Docker suites run in a mount namespace of their own, which the small disk needs too.
const test = suite('the private NATS server in a sandbox', {
  needs: ['docker', 'nats-server-2.10'],
  timeoutMs: 120_000,
});

const containers = () => docker('ps', '--all', '--quiet', '--filter', 'label=troupe.nats');

function containerised(scope: Scope, options: Partial<PrivateServerOptions> = {}) {
  const runtime = dockerRuntime({ host: engine.host, folder: tempDir(scope) });
  scope.defer(() => runtime.close());
  return ownServer({ folder: tempDir(scope), places: [], runtime, image: 'nats:test', ...options });
}

test.before(async () => {
  const binary = findProgram('nats-server-2.10') ?? '';
  const libraries =
    execFileSync('sh', ['-c', 'ldd "$0" || true', binary], { encoding: 'utf8' }).match(/\/\S+/g) ?? [];
  const files = Object.fromEntries(libraries.map((path) => [path, readFileSync(path)]));
  await importBusybox('nats:test', {
    files: { ...files, 'nats-server': readFileSync(binary) },
    changes: ['ENTRYPOINT ["/nats-server"]'],
  });
});

test('with no binary it runs as a container, which is healed and removed', async (context) => {
  const folder = tempDir(context);
  const server = containerised(context, { folder });
  const links = linksTo(context, server);
  const { log } = await openOne(links);
  await log.append([result(log, 1)]);
  const [first, address] = [await containers(), await server.address()];
  assert.not.match(await docker('inspect', first), address.password ?? '');
  assert.match(await docker('port', first), /^4222\/tcp -> 127\.0\.0\.1:\d+$/);

  await docker('kill', first);
  await persist(() => log.append([result(log, 2)]));
  assert.equal(await server.address(), address);
  await links.close();
  assert.is(await containers(), '');
  // The binaries here are older than the image, so the image goes on serving its store.
  const next = linksTo(context, containerised(context, { folder, places: undefined }));
  assert.equal(await originsIn((await openOne(next)).log), ['s1', 's2']);
  assert.is.not(await containers(), '');
});

test('a container that an earlier agent left is ended before a binary takes its folder', async (context) => {
  const folder = tempDir(context, { 'server.json': '{"format":1,"password":"a","container":"left"}' });
  await docker('run', '--detach', '--name', 'left', '--label', 'troupe.nats', 'nats:test', '-p', '4222');
  const blind = linksTo(context, ownServer({ folder }));
  await rejects(openOne(blind), Refused, /container left may still serve/);
  await blind.close();
  await openOne(linksTo(context, containerised(context, { folder, places: undefined })));
  assert.is(await containers(), '');
});

test('a missing image gives the install command', async (context) => {
  const links = linksTo(context, containerised(context, { image: 'localhost:5000/nats:none' }));
  await rejects(openOne(links), Refused, /troupe doctor --fix.*nats:none could not be used/);
});

test('a full disk is an outage that ends when there is room, and loses nothing', async (context) => {
  const disk = tempDir(context);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', disk]);
  context.defer(() => execFileSync('umount', ['--lazy', disk]));
  const backoff = { firstMs: 20, longestMs: 200 };
  const server = () => ownServer({ folder: join(disk, 'nats'), backoff, stopMs: 2000 });
  const links = linksTo(context, server(), { requestMs: 1500 });
  const { log, journal } = await persist(() => openOne(links));
  const append = (n: number) => log.append([{ ...result(log, n), name: 'n'.repeat(3000) }]);
  const filler = join(disk, 'filler');
  let next = 1;
  for (const round of range(0, 1)) {
    await append(next++);
    await journal.append('me', round, round);
    assert.throws(() => writeFileSync(filler, Buffer.alloc(9e6)), /ENOSPC/);
    await rejects(
      (async () => {
        for (; next < 1000; next++) await append(next);
      })(),
      Unavailable,
    );
    await rejects(append(next), Unavailable, /no space left on device/);
    rmSync(filler);
    await persist(() => append(next));
    assert.equal(
      await originsIn(log),
      range(1, next++).map((n) => `s${n}`),
    );
    assert.equal(await journal.latest(), { revision: round + 1, state: round });
  }
  // A write that was cut short must not hide later ones from the next server.
  await links.close();
  const reopened = await persist(() => openOne(linksTo(context, server())));
  assert.is((await originsIn(reopened.log)).length, next - 1);
});

test.run();
