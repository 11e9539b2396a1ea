// Pictures of every view in both themes and at a phone's width, in the folder SCREENSHOTS. docs/images/inspector.png is one of them.
import { join } from 'node:path';
import { machines } from '../../../inspector/charts/catalog.ts';
import { fileDrop, IN, OUT, pipeline, shell, startPipelineAgent, untilTask } from '../pipelines.ts';
import { docker } from '../rig.ts';
import { suite } from '../suite.ts';
import { tempDir } from '../temp.ts';
import { until } from '../wait.ts';
import { launchChromium, openPage } from './browser.ts';

const test = suite('screenshots', { needs: ['docker', 'nats', 'chromium'], timeoutMs: 400_000 });

const application = (name: string, script = 'echo "listening on :8080"; exec sleep 1000') => ({
  name,
  spec: {
    containers: [
      { name: 'main', image: 'localhost:5000/busybox:1', args: ['sh', '-c', script], stopGracePeriod: '1s' },
    ],
  },
});

const READINGS = pipeline('readings', [
  fileDrop('upload'),
  shell(
    'parse',
    'upload',
    `echo "parsing"; grep -q , ${IN} || { echo "line 1: no comma" >&2; exit 3; }; cp ${IN} ${OUT}`,
    { retries: 1 },
  ),
  shell('pairs', 'parse', `echo > ${OUT}`, { group: { by: ['site'], size: 9 } }),
  shell('archive', 'parse', `gzip < ${IN} > ${OUT}`),
  shell('average', { in: { from: 'parse', minSequenceLength: 3 } }, `echo 21.5 > ${OUT}`),
]);

test('every view', async (context) => {
  const folder = process.env.SCREENSHOTS;
  if (!folder) throw new Error('Name a folder in SCREENSHOTS');
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'docker', '--name', 'plant-7'] });
  const browser = await launchChromium();
  context.defer(() => browser.close());
  let page = await openPage(context, browser, await agent.control.inspector({}));
  async function shoot(
    name: string,
    view: string,
    themes: readonly ('light' | 'dark')[] = ['light', 'dark'],
  ) {
    await page.evaluate(`location.hash = '#/${view}'`);
    await page.waitForTimeout(1000);
    await page
      .getByText(/^(Laying out|Loading)…/)
      .first()
      .waitFor({ state: 'detached' });
    for (const colorScheme of themes) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(folder!, `${name}-${colorScheme}.png`) });
    }
    if (themes.length === 1) return;
    await page.setViewportSize({ width: 390, height: 844 });
    for (const colorScheme of themes) {
      await page.emulateMedia({ colorScheme });
      await page.waitForTimeout(200);
      await page.screenshot({ path: join(folder!, `${name}-phone-${colorScheme}.png`) });
    }
    await page.setViewportSize({ width: 1440, height: 900 });
  }
  await shoot('empty-overview', '');
  await shoot('empty-timeline', 'timeline');

  for (const name of ['gateway', 'mqtt-broker', 'dashboard']) await agent.apply(application(name));
  await agent.apply(READINGS);
  const ids: string[] = [];
  for (const [day, text] of ['hour,celsius\n1,21\n2,22', '3,20', 'oops', '4,23', '5,22'].entries())
    ids.push(await agent.drop(`readings/upload?name=day-${day + 1}.csv&key.site=north`, text));
  await untilTask(agent, 'readings/parse', (task) => task.published === 4 && task.failed === 1);
  await agent.control.drained({ name: 'readings' });
  for (const tag of [1, 2]) {
    const [main] = application('shop').spec.containers;
    const web = {
      ...main,
      name: 'web',
      image: `localhost:5000/busybox:${tag}`,
      dependsOn: { migrate: 'completed' },
    };
    const migrate = { ...main, name: 'migrate', args: ['true'], job: true, dependsOn: { db: 'started' } };
    await agent.apply(
      { name: 'shop', spec: { containers: [web, migrate, { ...main, name: 'db' }] } },
      '--wait',
    );
  }
  await docker('kill', await docker('ps', '--quiet', '--filter', 'label=troupe.application=gateway'));
  await agent.untilStatus(({ applications }) =>
    applications.some((each) => each.restarts === 1 && each.state === 'running'),
  );
  await agent
    .apply(application('modbus-reader', 'echo "cannot open /dev/ttyUSB0" >&2; exit 1'))
    .catch(() => {});
  await agent.control.stop({ name: 'dashboard' });

  await shoot('application', 'actor/application:gateway');
  await page.locator('summary', { hasText: 'advancing' }).click();
  await page.locator('.decisions').scrollIntoViewIfNeeded();
  await shoot('decisions', 'actor/application:gateway');
  await shoot('overview', '');
  await shoot('shop', 'application/shop');
  await shoot('crashing', 'application/modbus-reader');
  await shoot('waiting', 'pipeline/readings?task=pairs');
  await shoot(
    'picture',
    `value/${await agent.drop('readings/upload?name=page.png', await page.screenshot())}`,
  );
  await shoot('failing', 'actor/application:modbus-reader');
  await shoot('drop', 'pipeline/readings?task=upload');
  await page
    .locator('input[type=file]')
    .setInputFiles({ name: 'day-6.csv', mimeType: 'text/csv', buffer: Buffer.from('6,20') });
  await page.getByRole('list', { name: 'Uploads' }).scrollIntoViewIfNeeded();
  await shoot('uploads', 'pipeline/readings?task=upload');
  await shoot('value', `value/${ids[0]}`);
  await shoot('timeline', 'timeline');
  await shoot('pipeline', 'pipeline/readings?task=parse');
  await page.getByRole('figure').last().scrollIntoViewIfNeeded();
  await shoot('task', 'pipeline/readings?task=parse');
  await page.getByRole('link', { name: 'snapshot 1' }).click();
  const snapshot = new URL(page.url()).hash.slice(2);
  await shoot('snapshot', snapshot);
  for (const machine of machines().keys()) {
    await page.evaluate(`location.hash = '#/actor?q=${machine}'`);
    await page.waitForTimeout(100);
    const links = page.locator(`.tree a:is([title="${machine}"], [title$="/ ${machine}"])`);
    if ((await links.count()) > 0)
      await shoot(`chart-${machine}`, (await links.first().getAttribute('href'))!.slice(2), ['light']);
  }
  await shoot('chart-task', 'actor/pipeline:readings/task:parse', ['light']);
  await shoot('missing', 'actor/nothing');
  await page.setViewportSize({ width: 800, height: 900 });
  await shoot('narrow', 'actor/application:gateway', ['light']);
  await page.setViewportSize({ width: 1440, height: 900 });
  const bundle = join(tempDir(context), 'support.tar.gz');
  await agent.run(['support-bundle', bundle]);
  await agent.kill();
  await page.getByRole('alert').waitFor();
  await page.keyboard.press('p');
  await shoot('gone', `timeline?scope=all&at=${(Date.now() - 20_000) * 1000}`);
  const replay = agent.spawn(['inspect', bundle]);
  const url = await until(() => /^http\S+$/m.exec(replay.stdout())?.[0]);
  page = await openPage(context, browser, url);
  await shoot('bundle', 'bundle');
});

test.run();
