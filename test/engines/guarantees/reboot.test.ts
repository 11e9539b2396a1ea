import { readdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { containers, HOLD, release, runOf, workFolders } from '../../support/guarantees/helpers.ts';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
} from '../../support/pipelines.ts';
import { docker, newBootId } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('runs and reboots', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

test('a run that ended before a reboot runs again, whatever its exit code', async (context) => {
  const agent = await startPipelineAgent(context, { args: [] });
  const script = `${HOLD}; cp ${IN} ${OUT}; [ ! -e /tmp/fail ]`;
  const tasks = ['succeeds', 'fails'];
  await agent.apply(
    pipeline('p', [fileDrop(), ...tasks.map((name) => shell(name, 'drop', script, { retries: 0 }))]),
  );
  await agent.drop('p/drop', 'whole');
  const first = await Promise.all(tasks.map((task) => runOf(agent, task)));
  await agent.kill();
  await docker('exec', first[1], 'touch', '/tmp/fail');
  for (const container of first) await release(container);
  assert.equal((await docker('wait', ...first)).split('\n'), ['0', '1']);

  // What was not flushed comes back empty.
  for (const folder of workFolders(agent)) {
    const root = join(agent.stateDir, 'files', 'work', folder);
    for (const entry of readdirSync(root, { recursive: true, withFileTypes: true }))
      if (entry.isFile()) truncateSync(join(entry.parentPath, entry.name));
  }
  newBootId();
  await agent.start();

  await until(async () => !(await containers(agent)).includes(first[0]), {
    what: 'the old container to go',
  });
  assert.equal(await agent.results('p/succeeds/out'), []);
  for (const [index, task] of tasks.entries()) await release(await runOf(agent, task, first[index]));
  for (const task of tasks) assert.equal(await finalResults(agent, `p/${task}/out`), ['whole']);
});

test.run();
