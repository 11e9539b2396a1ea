import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../../support/agent.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('sources under a real agent');

test('a watched file runs, survives being broken and a kill, and is deleted with its file', async (context) => {
  const folder = tempDir(context);
  const path = join(folder, 'job.yaml');
  const log = join(tempDir(context), 'starts');
  const starts = () => (existsSync(log) ? readFileSync(log, 'utf8') : '');
  const manifest = (word) =>
    `name: job\nspec:\n  execs:\n    - name: main\n      command: sh\n      args: [-c, 'echo ${word} \${SITE} >> ${log}; exec sleep 600']\n`;
  writeFileSync(path, manifest('one'));
  const agent = await startTestAgent(context, {
    args: [folder, '--runtime', 'process', '--env', 'SITE=north'],
  });
  await until(() => starts() === 'one north\n', { what: 'the first start' });

  writeFileSync(path, manifest('two').replace('execs', 'exces'));
  await agent.untilStatus(({ errors }) => errors.some(({ file }) => file === path));
  assert.match(await agent.run(['why', 'job']), /job: invalid\n.*job\.yaml:\d/);
  await agent.kill();
  await agent.start();
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'running');

  writeFileSync(path, manifest('two'));
  await until(() => starts().includes('two'), { what: 'the new version' });
  const states = async () => (await agent.control.why({ name: 'job' })).map(({ state }) => state).join();
  await until(async () => (await states()) === 'running');
  writeFileSync(path, `${manifest('two')}      wrokDir: /\n`);
  await until(async () => (await states()) === 'running,warning');
  assert.match(await agent.run(['why', 'job']), 'wrokDir: unknown field');
  await agent.run(['delete', 'job']);
  assert.equal((await agent.status()).applications, []);
  await agent.run(['apply', '--wait', path]);
  await until(() => starts().split('\n').length > 3, { what: 'the third start' });
  rmSync(path);
  await agent.untilStatus(({ applications, errors }) => applications.length + errors.length === 0);
  assert.is(starts(), 'one north\ntwo north\ntwo north\n');
});

test('"why" has a mistake in a Compose override, and for a part also those of its file', async (context) => {
  const cwd = tempDir(context, { 'compose.yaml': 'name: shop\nservices: { web: { image: a } }' });
  const agent = await startTestAgent(context, { args: ['.', '--runtime', 'process'], cwd });
  writeFileSync(join(cwd, 'compose.override.yaml'), 'services: { web: { enviroment: [A=b] } }');
  await agent.untilStatus(({ errors }) => errors.some(({ file }) => file.endsWith('override.yaml')));
  for (const name of ['shop', 'shop/web'])
    assert.match(await agent.run(['why', name]), /shop: invalid\n.*override\.yaml:1.*enviroment/);
});

test.run();
