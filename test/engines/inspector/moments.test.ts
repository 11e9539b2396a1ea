import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import type { TestAgent } from '../../support/agent.ts';
import { cardOf, goTo, launchChromium, openPage, untilInView } from '../../support/inspector/browser.ts';
import {
  fileDrop,
  IN,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite("the inspector's moments", { needs: ['nats', 'chromium'], timeoutMs: 120_000 });

let agent: TestAgent;
let browser: Browser;

test.before(async (scope) => {
  agent = await startPipelineAgent(scope, {
    settings: { applications: { restart: { firstMs: 50, longestMs: 50 } } },
  });
  browser = await launchChromium();
  scope.defer(() => browser.close());
});

const open = async (scope: Scope, view: string) =>
  openPage(scope, browser, `${await agent.control.inspector({})}#/${view}`);
const program = (name: string, script: string) => ({
  name,
  spec: { execs: [{ name: 'main', command: '/bin/sh', args: ['-c', script] }] },
});
const trail = (page: Page) => page.getByRole('list', { name: 'Recent states' }).getByRole('button');

/** Each run says its number, and ends when it is told to. */
async function startMortal(scope: Scope, name: string, words = 'this is') {
  const folder = tempDir(scope, { runs: '', words });
  const script = `cd ${folder}; echo >> runs; n=$(($(wc -l < runs))); echo "$(cat words) run $n"; until [ -s end$n ]; do sleep 0.1; done; exit $(cat end$n)`;
  await agent.apply(program(name, script), '--wait');
  let runs = 1;
  return async (code: number) => {
    writeFileSync(join(folder, `end${runs++}`), String(code));
    await until(() => readFileSync(join(folder, 'runs'), 'utf8').length === runs);
    await agent.untilStatus(({ applications }) =>
      applications.some(
        (each) => each.name === name && each.state === 'running' && each.restarts === runs - 1,
      ),
    );
  };
}

test('a past moment has its own reason, log and overview, also if no page was open', async (context) => {
  const crash = await startMortal(context, 'mortal');
  await crash(3);
  await crash(4);
  const page = await open(context, 'timeline?q=mortal');
  await page.getByRole('button', { name: 'failed' }).first().click();
  await page.getByRole('link', { name: 'mortal' }).click();
  await cardOf(page, 'Why')
    .getByText(/code 3/)
    .waitFor();
  await cardOf(page, 'Log').getByText('this is run 1').waitFor();
  assert.not.match(await cardOf(page, 'Log').innerText(), /run [23]/);
  await page.keyboard.press('1');
  await cardOf(page, 'Applications')
    .getByRole('row', { name: /mortal.*failed/ })
    .waitFor();

  await page.getByRole('button', { name: 'Go live' }).click();
  await cardOf(page, 'Applications').getByRole('link', { name: 'mortal' }).click();
  await cardOf(page, 'Log').getByText('this is run 3').waitFor();
  await trail(page).filter({ hasText: 'deleting' }).last().click();
  await cardOf(page, 'Why').getByText('main exited with code 4; restarting it').waitFor();
  await cardOf(page, 'Log').getByText('this is run 2').waitFor();
});

test("a task's failed attempt is there at its step, though the next one mends it at once", async (context) => {
  const mark = join(tempDir(context), 'tried');
  const script = `[ -e ${mark} ] || { touch ${mark}; echo "not yet" >&2; exit 7; }; cp ${IN} {{.outputs.out.path}}`;
  await agent.apply(pipeline('hitch', [fileDrop(), shell('work', 'drop', script)]), '--wait');
  const page = await open(context, 'pipeline/hitch?task=work');
  await page.getByText('No recent snapshots').waitFor();
  await agent.drop('hitch/drop', 'value');
  await untilTask(agent, 'hitch/work', (task) => task.published === 1);
  await page.getByRole('link', { name: 'snapshot 1' }).click();
  await cardOf(page, 'Events')
    .getByRole('button', { name: /failure\.saved/ })
    .click();
  await cardOf(page, 'Why').getByText('not yet').waitFor();
  await page.keyboard.press('1');
  await cardOf(page, 'Needs attention')
    .getByText(/attempt 1 of .* failed: .*7/)
    .waitFor();
});

test('one that keeps crashing needs attention while it is up, on a card that stays', async (context) => {
  const crash = await startMortal(context, 'shaky');
  await crash(3);
  await crash(5);
  const page = await open(context, '?q=shaky');
  const card = page.locator('article.trouble');
  await card.getByText('main exited with code 5').waitFor();
  await card.getByText('this is run 2').waitFor();
  await cardOf(page, 'Applications')
    .getByRole('row', { name: /shaky.*running/ })
    .waitFor();
  const element = await card.elementHandle();
  await crash(6);
  await card.getByText(/3 times in 15 min/).waitFor();
  assert.ok(await element.evaluate(({ isConnected }) => isConnected));

  await card.getByRole('button', { name: 'Restart shaky' }).click();
  await card.waitFor({ state: 'detached' });
});

test('a secret that is stored after it was printed leaves an open page, at every moment', async (context) => {
  const crash = await startMortal(context, 'leaky', 'hunter2-hunter2');
  await crash(1);
  const page = await open(context, 'application/leaky');
  await trail(page).filter({ hasText: 'deleting' }).last().click();
  await cardOf(page, 'Why').getByText('hunter2-hunter2 run 1').waitFor();
  await agent.run(['secret', 'set', 'late'], { input: 'hunter2-hunter2' });
  await cardOf(page, 'Why').getByText('[removed] run 1').waitFor();
  await page.getByRole('button', { name: 'Go live' }).click();
  await cardOf(page, 'Log').getByText('[removed] run 2').waitFor();
  await page.keyboard.press('1');
  await cardOf(page, 'Needs attention').getByText('[removed] run 1').waitFor();
  assert.not.match(await page.content(), 'hunter2');

  const shown = await Promise.all([
    agent.run(['events', '--json']),
    agent.run(['logs', 'leaky']),
    agent.run(['logs', '--previous', 'leaky']),
  ]);
  shown.push(readFileSync(join(agent.stateDir, 'events.jsonl'), 'utf8'));
  assert.equal(
    shown.map((text) => [text.includes('[removed] run'), text.includes('hunter2')]),
    shown.map(() => [true, false]),
  );
});

test('eight tabs of one browser are all live', async (context) => {
  const first = await open(context, '');
  const tabs = [first];
  for (const _ of range(7)) {
    const tab = await first.context().newPage();
    await tab.goto(first.url());
    tabs.push(tab);
  }
  await agent.apply(program('newcomer', 'exec sleep 1000'));
  for (const tab of tabs) {
    await cardOf(tab, 'Applications').getByRole('link', { name: 'newcomer' }).waitFor();
    assert.is(await tab.getByRole('alert').count(), 0);
  }
});

test('Escape clears a filter, Stop keeps the focus, and an old token gets a sentence', async (context) => {
  await agent.apply(program('lamp', 'exec sleep 1000'), '--wait');
  const page = await open(context, '');
  await page.getByRole('searchbox').fill('nothing like it');
  await page.getByText('No applications match').waitFor();
  await page.keyboard.press('Escape');
  for (const name of ['Stop lamp', 'Start lamp']) {
    const button = cardOf(page, 'Applications').getByRole('button', { name, exact: true });
    await (name === 'Stop lamp' ? button.focus() : button.waitFor());
    await page.keyboard.press('Enter');
  }
  await page.locator('button:focus[aria-label="Stop lamp"]').waitFor();

  const response = await page.goto(`${agent.url}/?token=old`);
  assert.is(response?.status(), 401);
  assert.match(await page.innerText('body'), /^The token .* "troupe inspect" prints\.\s*$/);
});

test('after a restart of the agent an application has one history, with the gap marked', async (context) => {
  const crash = await startMortal(context, 'lasting');
  await crash(9);
  const page = await open(context, 'timeline?q=lasting');
  await page.getByRole('button', { name: 'failed' }).waitFor();
  await agent.restart({ args: ['--runtime', 'process', '--listen', new URL(agent.url).host] });
  const row = page.getByRole('group', { name: 'lasting' });
  const states = async () => (await row.getByRole('button').allTextContents()).join();
  await until(async () => /failed.*running,agent away,.*running$/.test(await states()), { what: 'one row' });
  assert.is(await row.count(), 1);

  await page.setViewportSize({ width: 390, height: 800 });
  await page.reload();
  await untilInView(row.getByRole('button').last().locator('span'));

  await goTo(page, 'application/lasting');
  await trail(page).filter({ hasText: 'agent away' }).click();
  await page.getByRole('alert').getByText('The agent was restarted.').waitFor();
  await goTo(page, '?at=1000000');
  await page.getByRole('alert').getByText('This moment is no longer kept.').waitFor();
  assert.not.match(await page.innerText('main'), 'all is well');
});

test.run();
