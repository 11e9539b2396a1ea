import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Browser, Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import type { TestAgent } from '../../support/agent.ts';
import {
  fileDrop,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { docker, runProgram } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { cardOf, launchChromium, openPage } from '../../support/inspector/browser.ts';

const test = suite("the inspector's page", { needs: ['docker', 'nats', 'chromium'], timeoutMs: 120_000 });

const HEALING = ['running', 'failed', 'deleting', 'pending', 'created', 'running'];
const MARKUP = '<img src=/x onerror=alert(1)><b id=planted>bold</b>';

let agent: TestAgent;
let browser: Browser;

test.before(async (scope) => {
  agent = await startPipelineAgent(scope, { args: ['--runtime', 'docker'] });
  browser = await launchChromium();
  scope.defer(() => browser.close());
});

async function open(scope: Scope, view: string): Promise<Page> {
  return openPage(scope, browser, `${await agent.control.inspector({})}#/${view}`);
}

function application(name: string, script = 'exec sleep 1000') {
  const container = { name: 'main', image: 'busybox', args: ['sh', '-c', script], stopGracePeriod: '1s' };
  return { name, spec: { containers: [container] } };
}

async function untilShown(read: () => Promise<string[]>, expected: string[]): Promise<void> {
  let shown: string[] = [];
  await until(async () => (shown = await read()).join() === expected.join()).catch(() => {});
  assert.equal(shown, expected);
}

const trail = (page: Page) => page.getByRole('list', { name: 'Recent states' }).getByRole('button');
const lit = (page: Page, state: string) => page.locator(`.state.active[data-state="life.${state}"]`);
const lane = async (page: Page, name: string) =>
  (await page.getByRole('group', { name }).getByRole('button').allTextContents()).slice(-HEALING.length);

test('a killed container heals on the chart and the timeline, and can be rewound', async (context) => {
  await agent.apply(application('gateway'), '--wait');
  const page = await open(context, 'actor/application:gateway');
  await lit(page, 'running').waitFor();

  await docker('kill', await docker('ps', '--quiet', '--filter', 'label=troupe.application=gateway'));
  await untilShown(() => trail(page).allTextContents(), HEALING);
  for (const [index, state] of HEALING.entries()) {
    await trail(page).nth(index).click();
    await lit(page, state).waitFor();
  }

  // The address keeps the moment.
  await trail(page).nth(1).click();
  await lit(page, 'failed').waitFor();
  await page.waitForTimeout(300);
  await page.reload();
  await lit(page, 'failed').waitFor();
  assert.is(await page.getByRole('status').first().innerText(), 'Paused');
  await page.keyboard.press(',');
  await lit(page, 'running').waitFor();
  await page.keyboard.press('.');
  await lit(page, 'failed').waitFor();
  await page.getByRole('slider').fill('0');
  await page.locator('.state.active[data-state="life.failed"]').waitFor({ state: 'detached' });
  await page.getByRole('button', { name: 'Go live' }).click();
  await lit(page, 'running').waitFor();

  await page.getByRole('link', { name: 'Timeline' }).click();
  await untilShown(() => lane(page, 'gateway'), HEALING);
});

test("a chart's tables stand beside it, and a container has a chart of its own", async (context) => {
  await agent.apply(application('tables'), '--wait');
  const page = await open(context, 'actor/application:tables');
  await page.locator('summary', { hasText: 'What do its containers need?' }).click();
  await page.getByRole('row', { name: /A container is .failed.*stay failed/ }).waitFor();
  await page.evaluate("location.hash = '#/actor/application:tables/container:main'");
  await page.locator('.state.active[data-state="running"]').waitFor();
});

test('an application shows its containers in order with their use, and rolls back by its history', async (context) => {
  const shop = (mode: string) => {
    const main = { ...application('shop').spec.containers[0], image: 'localhost:5000/busybox:1' };
    const web = {
      ...main,
      name: 'web',
      dependsOn: { db: 'started' },
      args: ['sh', '-c', `exec sleep 1000 # ${mode}`],
    };
    const env = [{ name: 'MODE', value: `private-${mode}` }];
    return {
      name: 'shop',
      spec: {
        containers: [
          { ...web, env },
          { ...main, name: 'db' },
        ],
      },
    };
  };
  await agent.apply(shop('old'), '--wait');
  const [{ version }] = await agent.control.history({ name: 'shop' });
  await agent.apply(shop('new'), '--wait');
  const page = await open(context, 'application/shop');
  const rows = cardOf(page, 'Containers').locator('tbody tr');
  await rows
    .last()
    .getByText(/^[\d.]+%$/)
    .waitFor();
  assert.match(await rows.first().innerText(), /^1\s+db\s.*running.*\d [KM]?i?B/s);
  assert.match(await rows.last().innerText(), /^2\s+web\s.*starts when db has started/s);

  assert.not.ok((await trail(page).allTextContents()).includes('failed'));

  const versions = cardOf(page, 'Versions');
  await versions.locator('ins', { hasText: '# new' }).waitFor();
  assert.match(await versions.innerText(), 'containers.web.env.MODE');
  assert.not.match(await versions.innerText(), 'private-');
  page.on('dialog', (dialog) => void dialog.accept());
  await versions.getByRole('button', { name: `Roll back to ${version}` }).click();
  await versions.getByRole('listitem').first().locator('ins', { hasText: '# old' }).waitFor();
  await agent.untilStatus(({ applications }) =>
    applications.some((each) => each.version === version && each.state === 'running'),
  );
});

test('an upload is followed to its published snapshot, its lineage and its download', async (context) => {
  await agent.apply(pipeline('words', [fileDrop(), shell('shout', 'drop', `tr a-z A-Z < ${IN} > ${OUT}`)]));
  const page = await open(context, 'pipeline/words?task=drop');
  await page.getByText('Drop files here').waitFor();
  const file = {
    name: `${MARKUP.replaceAll('/', '')}.html`,
    mimeType: 'text/html',
    buffer: Buffer.from(MARKUP),
  };
  await page.locator('input[type=file]').setInputFiles(file);

  await page.locator('a.node', { hasText: 'shout' }).click();
  await page.getByRole('link', { name: 'snapshot 1' }).click();
  await untilShown(() => trail(page).allTextContents(), ['collecting', 'ready', 'executing', 'published']);
  await page.locator('.state.active[data-state="published"]').waitFor();
  await page.getByRole('link', { name: 'Result: out' }).click();
  await untilShown(() => page.locator('a.node strong').allTextContents(), ['shout / out', 'drop / out']);
  await page.getByText(MARKUP.toUpperCase(), { exact: true }).waitFor();

  await page.locator('a.node', { hasText: 'drop / out' }).click();
  await page.getByRole('heading', { name: file.name }).waitFor();
  await page.getByText(MARKUP, { exact: true }).waitFor();
  assert.is(await page.locator('#planted').count(), 0);
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('button', { name: 'Download' }).click(),
  ]);
  assert.is(readFileSync(await download.path(), 'utf8'), MARKUP);
});

test('trouble comes first with its log as text, and the buttons act', async (context) => {
  const gate = `echo '${MARKUP}' >&2; exit 3`;
  await agent.apply(pipeline('broken', [fileDrop(), shell('work', 'drop', gate, { retries: 0 })]));
  await agent.drop('broken/drop', 'value');
  await untilTask(agent, 'broken/work', (task) => task.failed === 1);
  const page = await open(context, '');
  const trouble = page.locator('article.trouble').first();
  await trouble.getByText(MARKUP).waitFor();
  assert.is(await page.locator('#planted').count(), 0);

  await agent.apply(pipeline('broken', [fileDrop(), shell('work', 'drop', `cp ${IN} ${OUT}`)]));
  await trouble.getByRole('link', { name: 'broken / work' }).click();
  await page.getByRole('button', { name: /^Retry (?!all)/ }).click();
  await untilTask(agent, 'broken/work', (task) => task.failed === 0 && task.published === 1);

  await agent.apply(application('lamp'), '--wait');
  await page.keyboard.press('1');
  for (const [button, state] of [
    ['Stop lamp', 'stopped'],
    ['Start lamp', 'running'],
  ]) {
    await page
      .getByRole('region', { name: 'Applications' })
      .getByRole('button', { name: button, exact: true })
      .click();
    await agent.untilStatus(({ applications }) =>
      applications.some((each) => each.name === 'lamp' && each.state === state),
    );
  }
});

test('a page that loses one of its files on the way loads again', async (context) => {
  const page = await open(context, '');
  const overview = page.getByRole('heading', { name: 'Overview' });
  await overview.waitFor();
  // The message shows for only a second at each try, so the file stays lost until it has been seen.
  let lost = true;
  await page.route('**/views/tree.js', (route) => (lost ? route.abort() : route.continue()));
  await page.reload();
  await page.getByText('The inspector did not load').waitFor();
  lost = false;
  await overview.waitFor();
});

test('after kill -9 the page says so, a recording replays with no agent, and the page reconnects', async (context) => {
  await agent.apply(application('sensor'), '--wait');
  const live = await open(context, 'actor/application:sensor');
  await lit(live, 'running').waitFor();
  await docker('kill', await docker('ps', '--quiet', '--filter', 'label=troupe.application=sensor'));
  await untilShown(() => trail(live).allTextContents(), HEALING);
  // The recorder's file and the page get each frame at the same time.
  await live.waitForTimeout(500);
  await agent.kill();
  await live.getByText('The agent is gone.').waitFor();

  const file = join(tempDir(context), 'crash.jsonl');
  await agent.run(['inspect', '--export', file]);
  const replay = agent.spawn(['inspect', file]);
  const url = await until(() => /^http\S+$/m.exec(replay.stdout())?.[0]);
  const page = await openPage(context, browser, `${url}#/timeline`);
  await untilShown(() => lane(page, 'sensor'), HEALING);
  assert.is(await page.getByRole('status').first().innerText(), 'Recording');
  await page.getByRole('link', { name: 'sensor' }).click();
  await trail(page).nth(1).click();
  await lit(page, 'failed').waitFor();

  await agent.start({ args: ['--runtime', 'docker', '--listen', new URL(agent.url).host] });
  await live.getByText('Live', { exact: true }).waitFor();
  assert.is(await live.getByRole('alert').count(), 0);
});

test('a recording of version 0.1.0 opens, with the charts that it was made with', async (context) => {
  const folder = tempDir(context);
  const backup = fileURLToPath(new URL('../../support/compatibility/fixtures/0.1.0.tar.gz', import.meta.url));
  await runProgram('tar', ['--extract', `--file=${backup}`, `--directory=${folder}`, 'state/recorder']);
  const replay = agent.spawn(['inspect', join(folder, 'state/recorder/00000001.jsonl')]);
  const url = await until(() => /^http\S+$/m.exec(replay.stdout())?.[0]);
  const page = await openPage(context, browser, `${url}#/timeline`);
  await page.getByRole('link', { name: 'greeter' }).first().click();
  await trail(page).filter({ hasText: 'running' }).first().click();
  await lit(page, 'running').waitFor();
  await page.locator('.state[data-state="life.unknown"]').waitFor();
});

test.run();
