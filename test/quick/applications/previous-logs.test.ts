import * as assert from 'uvu/assert';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { application, container, exec, never, web, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('previous logs');

type World = ReturnType<typeof world>;

async function logs(w: World, request: object = { previous: true }): Promise<string[]> {
  const lines: string[] = [];
  for await (const { line } of w.control.logs('web', request, never)) lines.push(line);
  return lines;
}

const stored = async (w: World) => JSON.stringify([...(await w.deps.logs.all())]);
const withToken = web({ env: [{ name: 'TOKEN', fromSecret: 'token' }] });

test('a log is kept through a crash, an update, a rollback, a stop and a new agent', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  w.live().log('crashed');
  await w.crash();
  w.live().log('updated');
  const next = web({ args: ['next'], restartPolicy: { name: 'no' } }, { rollback: true });
  await w.declare(next);
  w.live().log('rolled back');
  await w.crash();
  w.live().log('stopped');
  assert.equal(await logs(w), ['crashed', 'updated', 'rolled back']);
  await w.control.stop('web');
  await w.pass();
  await w.boot([next]);
  assert.equal(await logs(w), ['crashed', 'updated', 'rolled back', 'stopped']);

  await w.withdraw();
  assert.is(await stored(w), '[]');
});

test("an exec's log is kept, and one that stays down is shown once", async (context) => {
  const w = world(context);
  const job = application({ containers: [], execs: [exec('job', { restartPolicy: { name: 'no' } })] });
  await w.boot([job]);
  w.host.running()[0]?.log('failed');
  w.host.running()[0]?.exit(1);
  await w.pass();
  await w.boot([job]);
  assert.equal(await logs(w), ['failed']);
  await w.control.start('web');
  await w.pass();
  assert.equal([await logs(w), await logs(w, {})], [['failed'], []]);
});

test('five runs of a container are kept, each with its last 2,000 lines and 256 KiB', async (context) => {
  const w = world(context);
  await w.boot([application({ containers: [container('main'), container('db')] })]);
  w.live('db').log('db');
  await w.crash('db');
  for (let run = 1; run <= 7; run++) {
    w.live().log(`run ${run}`);
    await w.crash();
    await w.pass(60_000);
  }
  assert.equal(await logs(w), ['db', 'run 3', 'run 4', 'run 5', 'run 6', 'run 7']);
  assert.not.match(await stored(w), 'run 2');

  w.live().log(...Array.from({ length: 3000 }, (_, index) => `line ${index}`));
  await w.crash();
  const short = (await logs(w)).filter((line) => line.startsWith('line'));
  assert.equal([short.length, short.at(-1)], [2000, 'line 2999']);
  w.live('db').log(...Array.from({ length: 300 }, () => 'é'.repeat(512)));
  await w.crash('db');
  assert.is((await logs(w)).filter((line) => line.startsWith('é')).length, 255);
});

test('no secret is stored, and a log whose secret changed with no agent there is withheld', async (context) => {
  const w = world(context);
  w.secrets.set('token', 'first-value');
  await w.boot([withToken]);
  w.live().log('has first-value');
  await w.setSecret('token', 'second-value');
  w.live().log('has second-value');
  w.kill();
  w.secrets.delete('token');
  await w.boot([withToken]);
  assert.match((await logs(w, {})).join(), /^\(log withheld/);
  await w.setSecret('token', 'third-value');
  assert.match((await logs(w)).join(), /^has \*\*\*,\(log withheld[^,]*$/);
  assert.not.match(await stored(w), '-value');
});

test('a log that cannot be read or stored is reported, and holds up no update', async (context) => {
  const w = world(context);
  await w.boot([web()]);
  const hang = w.engine.hang('logs');
  await w.declare(web({ args: ['second'] }));
  await w.pass(10_000);
  assert.equal(w.live().spec.args, ['second']);
  hang.clear();

  w.deps.logs.put = () => Promise.reject(new Unavailable('the disk is full'));
  w.live().log('lost');
  await w.crash();
  w.live();
  assert.equal(
    w.told('log-lost').map(({ message }) => message),
    ['no answer came in time', 'the disk is full'].map(
      (cause) => `the log of main could not be kept: ${cause}`,
    ),
  );
});

test.run();
