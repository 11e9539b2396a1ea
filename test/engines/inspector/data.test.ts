import { chmodSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import * as assert from 'uvu/assert';
import type { TestAgent } from '../../support/agent.ts';
import { cardOf, goTo, launchChromium, openPage, untilInView } from '../../support/inspector/browser.ts';
import {
  fileDrop,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite("the inspector's values and failures", {
  needs: ['nats', 'chromium'],
  timeoutMs: 120_000,
});

let agent: TestAgent;
let browser: Browser;

test.before(async (scope) => {
  agent = await startPipelineAgent(scope, {
    settings: { pipelines: { maxUploadBytes: 100_000, retentionIntervalMs: 1000 } },
  });
  browser = await launchChromium();
  scope.defer(() => browser.close());
});

const open = async (scope: Scope, view: string) =>
  openPage(scope, browser, `${await agent.control.inspector({})}#/${view}`);

const jq = (name: string, query: string, fields = {}) => ({
  name,
  type: 'JQ',
  options: { query },
  inputs: [{ name: 'in', from: 'drop' }],
  outputs: [{ name: 'out', ready: 'Auto' }],
  ...fields,
});

async function pushNumbers(name: string, count: number): Promise<string[]> {
  const files = range(count).map((n) => ({
    name: `n${n}.json`,
    keys: { well: `W${n}` },
    contents: Buffer.from(`${n}`),
  }));
  const ids: string[] = [];
  for await (const id of agent.control.pushAll({ to: { pipeline: name, task: 'drop' }, files })) ids.push(id);
  return ids;
}

async function downloadName(page: Page): Promise<string> {
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('button', { name: 'Download' }).click(),
  ]);
  return download.suggestedFilename();
}

test('one result among 500 is found by name or key, and leads to its input and back', async (context) => {
  await agent.apply(pipeline('many', [fileDrop(), jq('double', '{twice: (. * 2)}')]), '--wait');
  const page = await open(context, 'pipeline/many?task=double');
  const values = cardOf(page, 'Values');
  await values.getByText('No values yet').waitFor();
  await pushNumbers('many', 500);
  await values.getByRole('link', { name: 'n500.json' }).waitFor();
  await page
    .getByRole('figure', { name: 'Published' })
    .getByText(/at most \d+ a minute/)
    .waitFor();
  await values.getByRole('button', { name: 'Older' }).click();
  await values.getByRole('link', { name: 'n480.json' }).waitFor();
  await values.getByLabel('Made until').fill('2001-01-01T00:00');
  await values.getByText('No value matches').waitFor();
  await page.keyboard.press('Escape');
  for (const [text, found] of [
    ['well=W33', 'n33.json'],
    ['N123', 'n123.json'],
    ['n17.json', 'n17.json'],
  ]) {
    await values.getByRole('searchbox').fill(text);
    await until(async () => (await values.getByRole('link').allTextContents()).join() === found, {
      what: found,
    });
  }
  await values.getByRole('link').click();
  await cardOf(page, 'Preview').getByText('"twice": 34').waitFor();
  await cardOf(page, 'Inputs').getByRole('link', { name: 'n17.json' }).click();
  await cardOf(page, 'Preview').getByText('17', { exact: true }).waitFor();
  await cardOf(page, 'Results')
    .getByRole('row', { name: /n17\.json.*double \/ out/ })
    .waitFor();
});

test('pictures, tables and folders look as what they are, and download under their names', async (context) => {
  const unpack = shell('unpack', 'drop', `mkdir -p ${OUT}/deep; echo hi > ${OUT}/deep/note.txt`);
  await agent.apply(pipeline('kinds', [fileDrop(), unpack]), '--wait');
  const page = await open(context, '');
  const preview = cardOf(page, 'Preview');
  const show = async (name: string, body: string | Uint8Array) => {
    const id = await agent.drop(`kinds/drop?name=${name}`, body);
    await goTo(page, `value/${id}`);
    await page.getByRole('heading', { name: name || id }).waitFor();
  };
  const widthShown = () => preview.getByRole('img').evaluate((image: any) => image.naturalWidth);

  await show('', await page.screenshot({ clip: { x: 0, y: 0, width: 120, height: 50 } }));
  await until(async () => (await widthShown()) === 120);
  assert.match(await downloadName(page), /^drop-out-.*\.png$/);
  await show(
    'a.svg',
    '<svg xmlns="http://www.w3.org/2000/svg" width="70" height="9"><script>throw 1</script></svg>',
  );
  await until(async () => (await widthShown()) === 70);
  await show('big.json', '{"id":12345678901234567890}');
  await preview.getByText('"id": 12345678901234567890').waitFor();
  await show('plate.csv', 'well;note\nA1;"one; <b>two</b>"\n');
  await preview.getByRole('cell', { name: 'one; <b>two</b>' }).waitFor();
  assert.is(await downloadName(page), 'plate.csv');
  await cardOf(page, 'Results').getByRole('link').click();
  await preview.getByRole('row', { name: 'deep/note.txt 3 B' }).waitFor();
  assert.is(await downloadName(page), 'plate.csv.tar');
});

test('uploads go on after one that fails and after a reload, and the list names each outcome', async (context) => {
  await agent.apply(pipeline('inbox', [fileDrop()]), '--wait');
  const page = await open(context, 'pipeline/inbox');
  await page.getByText('Drop files here').waitFor();
  let isHeld = true;
  await page.route(/upload\?.*name=c\.txt/, (route) => (isHeld ? undefined : route.continue()));
  const sizes = { 'a.txt': 1, 'huge.txt': 100_001, 'c.txt': 3, 'd.txt': 4 };
  const folder = tempDir(
    context,
    Object.fromEntries(Object.entries(sizes).map(([name, n]) => [name, 'x'.repeat(n)])),
  );
  await page.locator('input[type=file]').setInputFiles(Object.keys(sizes).map((name) => join(folder, name)));
  await page.getByRole('progressbar', { name: 'c.txt' }).waitFor();
  const keptFiles = `new Promise((resolve) => (indexedDB.open('troupe-uploads').onsuccess = ({ target }) =>
    (target.result.transaction('files').objectStore('files').count().onsuccess = ({ target }) => resolve(target.result))))`;
  await until(async () => (await page.evaluate(keptFiles)) === 2);
  isHeld = false;
  await page.reload();
  await page.getByText('3 stored, 1 failed, 0 to go').waitFor();
  const list = page.getByRole('list', { name: 'Uploads' });
  assert.match(await list.getByRole('listitem').first().innerText(), /huge\.txt\s+failed\s+.*limit/);
  assert.equal(await list.getByRole('link').allTextContents(), ['a.txt', 'c.txt', 'd.txt']);
  assert.equal(await agent.results('inbox/drop/out'), ['x', 'xxx', 'xxxx']);
});

test('what waits for a slow task is the figure of status, and its log follows', async (context) => {
  const gate = join(tempDir(context), 'gate');
  const script = `echo first; until [ -e ${gate} ]; do sleep 0.1; done; echo second; exec sleep 1000 > ${OUT}`;
  await agent.apply(pipeline('slow', [fileDrop(), shell('work', 'drop', script)]), '--wait');
  context.defer(() => agent.control.delete({ name: 'slow' }));
  await pushNumbers('slow', 10);
  await untilTask(agent, 'slow/work', (task) => task.backlog === 9 && task.executing === 1);
  const page = await open(context, 'pipeline/slow?task=work');
  await page.locator('.figure', { hasText: /^9waiting$/ }).waitFor();
  assert.equal((await page.locator('.graph').innerText()).match(/\d+\s*waiting/g)?.length, 1);
  await cardOf(page, 'Log').getByText('first').waitFor();
  writeFileSync(gate, '');
  await cardOf(page, 'Log').getByText('second').waitFor();
});

test("every failure is reached by its input's name, and can be retried or discarded", async (context) => {
  const tasks = (query: string) => [
    fileDrop(),
    ...['first', 'second'].map((name) => jq(name, query, { retries: 0 })),
  ];
  await agent.apply(pipeline('sour', tasks('error("too sour")')), '--wait');
  await pushNumbers('sour', 110);
  for (const task of ['first', 'second'])
    await untilTask(agent, `sour/${task}`, ({ failed }) => failed === 110);
  const page = await open(context, 'pipeline/sour?task=second');
  page.on('dialog', (dialog) => void dialog.accept());
  await cardOf(page, 'Why')
    .locator('p')
    .first()
    .getByText(/110 snapshots set aside.*too sour/)
    .waitFor();
  const failures = cardOf(page, 'Failures');
  await failures.getByRole('button', { name: 'Next' }).click();
  await failures.getByRole('link', { name: 'n21.json' }).waitFor();
  await failures.getByRole('searchbox').fill('n110.');
  await failures.getByRole('button', { name: 'Discard n110.json' }).click();
  await untilTask(agent, 'sour/second', ({ failed }) => failed === 109);

  await agent.apply(pipeline('sour', tasks('.')), '--wait');
  await page.getByRole('button', { name: 'Stop sour' }).click();
  await page.getByRole('button', { name: 'Start sour', exact: true }).waitFor();
  await failures.getByRole('button', { name: 'Retry all 109' }).click();
  await page.getByText('109 snapshots will run again once the pipeline is started').waitFor();
  await page.getByText('it is stopped, and 109 values or retries wait').waitFor();
  await page.getByRole('button', { name: 'Start sour', exact: true }).click();
  await untilTask(agent, 'sour/second', ({ published }) => published === 109);

  await page.locator('a.node', { hasText: 'first' }).click();
  await failures.getByRole('button', { name: 'Discard all' }).click();
  await untilTask(agent, 'sour/first', ({ failed, published }) => failed + published === 0);
});

test('the keys that wait are listed, and can be searched', async (context) => {
  const pairs = shell('pairs', 'drop', `echo > ${OUT}`, { group: { by: ['well'], size: 2 } });
  await agent.apply(pipeline('plates', [fileDrop(), pairs]), '--wait');
  await pushNumbers('plates', 40);
  const page = await open(context, 'pipeline/plates');
  const waiting = cardOf(page, 'Waiting');
  await waiting.getByText('well="W1" has 1 of 2').waitFor();
  await waiting.getByRole('searchbox').fill('well=W39');
  await waiting.getByText('well="W39" has 1 of 2').waitFor();
});

test('the failing one of nine tasks is in view, and so is a result with 50 parents', async (context) => {
  const chain = range(8).map((n) =>
    jq(`step${n}`, n < 8 ? '.' : 'error("the last")', {
      retries: 0,
      inputs: [{ name: 'in', from: n === 1 ? 'drop' : `step${n - 1}` }],
    }),
  );
  await agent.apply(pipeline('long', [fileDrop(), ...chain]), '--wait');
  await pushNumbers('long', 1);
  await untilTask(agent, 'long/step8', ({ failed }) => failed === 1);
  const page = await open(context, 'pipeline/long');
  await page.setViewportSize({ width: 1280, height: 800 });
  await untilInView(page.locator('a.node.bad', { hasText: 'step8' }));
  await untilInView(cardOf(page, 'Why'));

  await agent.apply(
    pipeline('wide', [fileDrop(), shell('sum', 'drop', `echo > ${OUT}`, { batch: { max: 50, wait: '1h' } })]),
    '--wait',
  );
  await pushNumbers('wide', 50);
  await goTo(page, 'pipeline/wide?task=sum');
  await cardOf(page, 'Values').getByRole('link').click();
  await untilInView(page.locator('a.node[aria-current="true"]', { hasText: 'sum / out' }));
  for (const next of ['n21.json', 'n50.json']) {
    await cardOf(page, 'Inputs').getByRole('button', { name: 'Next' }).click();
    await cardOf(page, 'Inputs').getByRole('link', { name: next }).waitFor();
  }
});

test('a damaged payload says so in its preview and its download', async (context) => {
  await agent.apply(pipeline('rot', [fileDrop()]), '--wait');
  const size = 77_777;
  const id = await agent.drop('rot/drop?name=old.txt', 'a'.repeat(size));
  const files = readdirSync(agent.stateDir, { recursive: true, encoding: 'utf8' }).map((name) =>
    join(agent.stateDir, name),
  );
  const stored = files.find((path) => statSync(path, { throwIfNoEntry: false })?.size === size)!;
  chmodSync(stored, 0o600);
  writeFileSync(stored, 'b'.repeat(size));
  const page = await open(context, `value/${id}`);
  await cardOf(page, 'Preview').getByText('The payload cannot be read').waitFor();
  await page.getByRole('button', { name: 'Download' }).click();
  await page.getByText(/Could not download: .*(checksum|damaged|altered)/).waitFor();
});

test('a parent that retention took is named as such', async (context) => {
  const tasks = [fileDrop(), jq('odd', 'select(. == 1)')];
  await agent.apply(pipeline('brief', tasks, { retention: { intermediates: { maxAge: '1s' } } }), '--wait');
  const [first] = await pushNumbers('brief', 3);
  await until(
    () =>
      agent.control.value({ id: first }).then(
        () => false,
        () => true,
      ),
    { what: 'retention' },
  );
  const page = await open(context, 'pipeline/brief?task=odd');
  await cardOf(page, 'Values').getByRole('link', { name: 'n1.json' }).click();
  await cardOf(page, 'Inputs')
    .getByRole('row', { name: `${first} Retention has removed it` })
    .waitFor();
});

test.run();
