import { cardOf, goTo, launchChromium, openPage } from '../../support/inspector/browser.ts';
import {
  fileDrop,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the inspector on Kubernetes', {
  needs: ['kubernetes', 'nats', 'chromium'],
  timeoutMs: 300_000,
});

test('shows an application, a failure and a result', async (context) => {
  const agent = await startPipelineAgent(context, { args: ['--runtime=kubernetes'] });
  const script = `grep -q , ${IN} || { echo "no comma" >&2; exit 3; }; cp ${IN} ${OUT}`;
  await agent.apply(
    pipeline('rows', [fileDrop(), shell('check', 'drop', script, { retries: 0, concurrency: 2 })]),
  );
  await agent.drop('rows/drop?name=good.csv', 'a,b\n1,2\n');
  await agent.drop('rows/drop?name=bad.csv', 'a');
  const main = {
    name: 'main',
    image: 'busybox',
    args: ['sh', '-c', 'echo listening; exec sleep 1000'],
    stopGracePeriod: '1s',
  };
  await agent.apply({ name: 'web', spec: { containers: [main] } }, '--wait');
  await untilTask(agent, 'rows/check', ({ published, failed }) => published === 1 && failed === 1, 120_000);

  const browser = await launchChromium();
  context.defer(() => browser.close());
  const page = await openPage(context, browser, await agent.control.inspector({}));
  await cardOf(page, 'Needs attention').getByText('no comma').waitFor();
  await cardOf(page, 'Applications').getByRole('link', { name: 'web' }).click();
  await cardOf(page, 'Containers')
    .getByRole('row', { name: /main.*running/ })
    .waitFor();
  await cardOf(page, 'Containers').getByText('kubectl top pods').waitFor();
  await cardOf(page, 'Log').getByText('listening').waitFor();
  await goTo(page, 'pipeline/rows');
  await cardOf(page, 'Failures').getByRole('link', { name: 'bad.csv' }).waitFor();
  await cardOf(page, 'Values').getByRole('link', { name: 'good.csv' }).click();
  await cardOf(page, 'Preview').getByRole('cell', { name: '2' }).waitFor();
  await goTo(page, 'timeline');
  await page.getByRole('group', { name: 'web' }).getByRole('button', { name: 'running' }).waitFor();
});

test.run();
