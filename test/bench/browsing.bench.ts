// Times the page's searches among a million values, on a real agent. docs/inspector.md has the method.
import { fileDrop, pipeline, range, startPipelineAgent, untilTask } from '../support/pipelines.ts';
import { suite } from '../support/suite.ts';
import { cardOf, launchChromium, openPage } from '../support/inspector/browser.ts';

const COUNT = Number(process.env.VALUES ?? 1_000_000);
const test = suite('browsing', { needs: ['nats', 'chromium'], timeoutMs: 1_800_000 });

test('a million values', async (context) => {
  const agent = await startPipelineAgent(context);
  const count = {
    name: 'count',
    type: 'JQ',
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out', ready: 'Auto' }],
    options: { query: 'range(.; . + 10000) | {n: .}', keys: '{n}' },
  };
  await agent.apply(pipeline('many', [fileDrop(), count]), '--wait');
  const uploads = COUNT / 10_000;
  for (const n of range(uploads)) await agent.drop(`many/drop?name=part-${n}.json`, String((n - 1) * 10_000));
  await untilTask(agent, 'many/count', ({ published }) => published === uploads, 900_000);
  let halfway = new Date();
  for await (const { id } of agent.control.values({ of: { pipeline: 'many', task: 'count' } })) {
    halfway = new Date((await agent.control.value({ id: id.replace(/-s1$/, `-s${uploads / 2}`) })).createdAt);
    break;
  }

  const browser = await launchChromium();
  context.defer(() => browser.close());
  const page = await openPage(context, browser, await agent.control.inspector({}));
  page.setDefaultTimeout(600_000);
  const values = cardOf(page, 'Values');
  async function timed(what: string, act: () => Promise<unknown>, shown: string | RegExp) {
    const startedAt = performance.now();
    await act();
    await page.getByText(shown).first().waitFor();
    console.log(`${what}: ${(performance.now() - startedAt).toFixed(0)} ms`);
  }
  const search = (text: string) => () => values.getByRole('searchbox').fill(text);
  await page.getByRole('link', { name: 'many' }).waitFor();
  await timed(
    'the newest page',
    () => page.evaluate("location.hash = '#/pipeline/many?task=count'"),
    `n=${COUNT - 1}`,
  );
  await timed(
    'the next page',
    () => values.getByRole('button', { name: 'Older' }).click(),
    `n=${COUNT - 21}`,
  );
  const time = halfway.toLocaleString('sv').replace(' ', 'T').replace(/:00$/, '');
  await timed('by time', () => values.getByLabel('Made until').fill(time), /n=[5-8]\d{3,}/);
  await page.keyboard.press('Escape');
  await timed('the oldest by key, which first makes the summaries', search('n=1'), /n=1\b/);
  await timed('the oldest by key', search('n=2'), /n=2\b/);
  await timed('to a value and its input', () => values.getByRole('link').first().click(), /^drop \/ out$/);
});

test.run();
