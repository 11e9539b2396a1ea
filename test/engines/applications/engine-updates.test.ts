import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { type DockerCall, EVENTS } from '../../support/docker-proxy.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { device, engineLog, idler, idsOf, manifest, stage } from '../../support/applications/device.ts';

const test = suite('updates on Docker', { needs: ['docker'], timeoutMs: 480_000 });

const version = (n: number) =>
  manifest('web', [idler({ ...stage(n), image: `localhost:5000/busybox:${1 + (n % 2)}` })]);

async function assertOnly(n: number): Promise<string> {
  const [id = '', ...others] = await idsOf('web', '--all');
  assert.equal([await docker('exec', id, 'sh', '-c', 'echo $STAGE'), others], [String(n), []]);
  return id;
}

/** A call without the ids and tags that differ from one update to the next. */
const kindOf = ({ line }: DockerCall) =>
  line.replace(/(containers|images)\/(?!json$|create$).*?(?=\/[a-z]+$|$)/, '$1/ID');

test('killed after each engine call of an update in turn, the agent ends on the new version alone', async (context) => {
  const versionsUpTo = engineLog(context, 'web');
  const { agent, proxy, deploy } = await device(context);
  await deploy(version(0));
  const before = proxy.calls.length;
  let last = await deploy(version(1));
  // Calls are picked by kind, since those of the clean-up fall between them at no fixed place.
  const rehearsed = proxy.calls
    .slice(before)
    .map(kindOf)
    .filter((kind) => !EVENTS.test(kind));

  const struck: string[] = [];
  for (const [index, kind] of rehearsed.entries()) {
    let killed: Promise<void> | undefined;
    const kill = () => {
      struck.push(kind);
      return (killed = agent.kill());
    };
    const nth = rehearsed.slice(0, index + 1).filter((each) => each === kind).length;
    const fault = proxy.afterCall(nth, kill, (call) => kindOf(call) === kind);
    await deploy(version(index + 2)).catch((error) => {
      if (!killed) throw error;
    });
    fault.clear();
    if (killed) {
      await killed;
      await agent.start();
      // The kill may come before the new manifest's answer, but never before it is stored.
      await agent.control.settled({ kind: 'Application', name: 'web' });
    }
    last = await assertOnly(index + 2);
  }

  const versions = await versionsUpTo(last);
  assert.is(new Set(versions).size, versions.length, 'no version started twice');
  for (const step of [/images\/create/, /stop$/, /^DELETE \/containers/, /containers\/create/, /start$/]) {
    assert.ok(
      struck.some((kind) => step.test(kind)),
      `${step} is not among ${struck.join(', ')}`,
    );
  }
});

test('twenty updates in two seconds end on the last', async (context) => {
  const versionsUpTo = engineLog(context, 'web');
  const { deploy, declare } = await device(context);
  await deploy(version(0));
  for (let n = 1; n < 20; n++) await Promise.all([declare(version(n)), sleep(100)]);
  await deploy(version(20));
  await versionsUpTo(await assertOnly(20));
});

test.run();
