import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { FLEET } from '../../support/fleet/fleet.ts';
import { diary, enrol, fleetStatus, joinWith, onFleet, startHub } from '../../support/fleet/hub.ts';
import { cardOf, goTo, launchChromium, openPage, untilInView } from '../../support/inspector/browser.ts';
import { runProgram } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite("the fleet's page", { needs: ['nats', 'chromium'], timeoutMs: 180_000 });

const STUCK = /waits for north: waiting for the health check of main/;

test('a stuck rollout and a failing device are on the first screen, in "why" and in the bundle', async (context) => {
  const hub = await startHub(context);
  await joinWith(context, hub, await enrol(context, hub, 'north', '--label', 'site=<b>north</b>'));
  await enrol(context, hub, 'boxed');
  await hub.run(['secret', 'set', '--fleet', FLEET, 'token'], { input: 'open-sesame' });
  const { application } = diary(context);
  const env = [{ name: 'TOKEN', fromSecret: 'token' }];
  await onFleet(
    hub,
    ['apply', '-'],
    application('scanner', 'one', { env, next: 'echo no scanner for $$TOKEN; exit 3' }),
  );
  const till = application('till', 'one', { rollout: { canary: 1 } });
  Object.assign(till.spec.execs[0], { healthCheck: { command: ['false'], startPeriod: '1h' } });
  await onFleet(hub, ['apply', '-'], till);
  await until(async () => STUCK.test((await onFleet(hub, ['why', 'till'])).stdout));

  const browser = await launchChromium();
  context.defer(() => browser.close());
  const page = await openPage(context, browser, await hub.control.inspector({}));
  const troubles = cardOf(page, 'Needs attention');
  for (const cause of [STUCK, /main exited with code 3/, /enrolled, and has never reported/])
    await untilInView(troubles.getByText(cause).first());
  await cardOf(page, 'Devices').getByText('site=<b>north</b>').waitFor();
  await page.getByRole('button', { name: 'Ask north about scanner' }).click();
  await troubles
    .getByText(/no scanner for/)
    .first()
    .waitFor();
  assert.not.match(await page.innerText('body'), 'open-sesame');

  await page.getByRole('link', { name: 'Overview' }).click();
  await untilInView(troubles.getByText(STUCK));

  async function checkBundle(): Promise<void> {
    const bundle = join(tempDir(context), 'bundle.tar.gz');
    await hub.run(['support-bundle', bundle]);
    const textOf = (file: string) =>
      runProgram('tar', ['--extract', '--to-stdout', `--file=${bundle}`, `troupe-support/${file}`]);
    assert.match(await textOf('why.txt'), STUCK);
    assert.not.match(await textOf(''), 'open-sesame');
  }
  await checkBundle();

  await goTo(page, 'actor');
  await page
    .getByText(/rollout.*till/)
    .first()
    .waitFor();
  await page.getByRole('link', { name: 'Fleet' }).click();
  await page.getByRole('button', { name: 'Pause till' }).click();
  await page.getByRole('button', { name: 'Resume till' }).waitFor();
  page.once('dialog', (dialog) => void dialog.accept());
  await page.getByRole('button', { name: 'Abort till' }).click();
  await until(async () => (await fleetStatus(hub)).rollouts[0].state === 'aborted');

  await onFleet(hub, ['apply', '-'], till);
  await page.getByRole('link', { name: 'Overview' }).click();
  await untilInView(troubles.getByText(STUCK));
  await page.close();
  await hub.kill();
  await checkBundle();
});

test.run();
