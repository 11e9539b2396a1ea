import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import { cardOf, goTo, launchChromium, openPage, untilInView } from '../../support/inspector/browser.ts';
import { fileDrop, IN, OUT, pipeline, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { newDisk, runProgram, startLoginRegistry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the cause of a fault', {
  needs: ['docker', 'nats', 'chromium', 'power'],
  timeoutMs: 300_000,
});

const CAUSES = {
  crashloop: /main exited with code 3/,
  greedy: /memory/,
  locked: /the secret "absent" is missing/,
  lonely: /sample="A" lacks a value on the input mate/,
  tardy: /the value is late/,
  refused: /unauthorized/i,
  uplink: /refused|ECONNREFUSED/,
  edited: /containers\[0\]\.stopGracePeriod/,
  cramped: /the disk has .* free/,
};

const application = (name: string, fields: object = {}) => ({
  name,
  spec: {
    containers: [
      {
        name: 'main',
        image: 'localhost:5000/busybox:1',
        args: ['sleep', '1000'],
        stopGracePeriod: '1s',
        ...fields,
      },
    ],
  },
});
const fed = (name: string, script: string, fields: object) =>
  pipeline(name, [fileDrop(), shell('work', 'drop', script, { retries: 0, ...fields })]);

/** The filter leaves what the overview would show if this were the only fault. */
async function untilEachIsShown(page: Page): Promise<void> {
  for (const [name, cause] of Object.entries(CAUSES)) {
    await goTo(page, `?q=${name}`);
    await untilInView(page.locator('.stack').getByText(cause).first());
  }
}

test('is on the first screen, in "troupe why", and in a support bundle with no agent', async (context) => {
  const disk = newDisk(context);
  const guarded = await startLoginRegistry(context);
  const watched = tempDir(context, { 'edited.yaml': JSON.stringify(application('edited')) });
  const agent = await startPipelineAgent(context, {
    args: ['--runtime', 'docker', watched],
    stateDir: join(disk.path, 'state'),
  });
  const copy = `cp ${IN} ${OUT}`;
  const forward = {
    name: 'send',
    type: 'Forward',
    inputs: [{ name: 'in', from: 'drop' }],
    // The test's network has nothing at this port.
    options: { to: 'plant/readings/out', url: 'http://127.0.0.1:7999', token: 'not-a-real-token' },
  };
  const manifests = [
    application('crashloop', { args: ['sh', '-c', 'echo "no /dev/ttyUSB0"; sleep 2; exit 3'] }),
    application('locked', { env: [{ name: 'KEY', fromSecret: 'absent' }] }),
    application('refused', {
      image: `${guarded.address}/private`,
      auth: { username: 'me', password: 'has-expired' },
    }),
    fed('greedy', `seq 30000000 | sort | wc -l > ${OUT}`, {
      executor: { resources: { limits: { memory: '16Mi' } } },
    }),
    pipeline('lonely', [
      fileDrop(),
      fileDrop('other'),
      shell('work', { in: 'drop', mate: 'other' }, copy, { join: { by: ['sample'] } }),
    ]),
    fed('tardy', `echo > ${OUT}`, { window: { size: '1m' } }),
    pipeline('uplink', [fileDrop(), forward]),
    fed('cramped', copy, {}),
  ];
  await agent.apply(manifests.map((each) => JSON.stringify(each)).join('\n---\n'));
  for (const to of ['greedy/drop', 'uplink/drop', 'lonely/drop?key.sample=A']) await agent.drop(to, 'value');
  for (const time of ['12:00', '12:05', '12:00'])
    await agent.drop(`tardy/drop?time=2020-01-01T${time}:00Z`, 'value');
  writeFileSync(
    join(watched, 'edited.yaml'),
    JSON.stringify(application('edited', { stopGracePeriod: 'soon' })),
  );

  const filler = join(disk.path, 'filler');
  for (const [name, cause] of Object.entries(CAUSES)) {
    if (name === 'cramped') {
      const { bavail, bsize } = statfsSync(disk.path);
      await runProgram('fallocate', ['--length', String(bavail * bsize - 100 * 2 ** 20), filler]);
    }
    await until(async () => cause.test(await agent.run(['why', name])), { what: name, timeoutMs: 60_000 });
  }

  const browser = await launchChromium();
  context.defer(() => browser.close());
  const live = await openPage(context, browser, await agent.control.inspector({}));
  await untilEachIsShown(live);
  await goTo(live, 'application/edited');
  await cardOf(live, 'Why').getByText(CAUSES.edited).waitFor();
  const [download] = await Promise.all([
    live.waitForEvent('download'),
    live.getByRole('button', { name: 'Support bundle' }).click(),
  ]);
  const folder = tempDir(context);
  await download.saveAs(join(folder, 'button.tar.gz'));
  await agent.kill();
  await agent.run(['support-bundle', join(folder, 'dead.tar.gz')]);
  rmSync(filler);

  const textIn = (bundle: string, file: string) =>
    runProgram('tar', [
      '--extract',
      '--to-stdout',
      `--file=${join(folder, bundle)}`,
      `troupe-support/${file}`,
    ]);
  for (const bundle of ['button.tar.gz', 'dead.tar.gz']) {
    const sections = (await textIn(bundle, 'why.txt')).split(/\n(?! )/);
    for (const [name, cause] of Object.entries(CAUSES))
      assert.match(sections.filter((text) => text.startsWith(name)).join(), cause, `${name} in ${bundle}`);
    assert.match(await textIn(bundle, 'manifests/application-refused.json'), '/private');
    assert.not.match(await textIn(bundle, ''), /has-expired|not-a-real-token/);
  }
  const replay = agent.spawn(['inspect', join(folder, 'button.tar.gz')]);
  const page = await openPage(context, browser, await until(() => /^http\S+$/m.exec(replay.stdout())?.[0]));
  await untilEachIsShown(page);
  await page.getByRole('link', { name: 'Bundle' }).click();
  await page.getByRole('link', { name: 'previous-logs/crashloop.log' }).click();
  await page.getByText('main | no /dev/ttyUSB0').waitFor();
  await page.getByRole('link', { name: 'doctor.txt' }).click();
  await page.getByText(/docker +(ok|warn)/).waitFor();
});

test.run();
