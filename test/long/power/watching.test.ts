import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { collect, range } from '../../contracts/links-samples.ts';
import { startTestAgent } from '../../support/agent.ts';
import { manifestOf } from '../../support/collecting.ts';
import { cutPower, newDisk } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('FolderWatch in a power cut', { needs: ['nats', 'power'], timeoutMs: 180_000 });

test('each file goes out once, although groups are cut off and their files renamed', async (context) => {
  const numbers = range(1, 1200);
  const path = tempDir(context, Object.fromEntries(numbers.map((n) => [`0-${n}`, `${n}`])));
  const disk = newDisk(context);
  const stateDir = join(disk.path, 'state');
  const agent = await startTestAgent(context, { stateDir, args: ['--runtime', 'process'] });
  await agent.apply(
    manifestOf([{ name: 'in', type: 'FolderWatch', options: { path, settle: '1ms' } }]),
    '--wait',
  );
  const published = async () =>
    (await collect(agent.control.values({ of: { pipeline: 'p', task: 'in', output: 'out' } }))).map(
      ({ name }) => Number(name.split('-')[1]),
    );

  for (const round of [1, 2]) {
    const before = (await published()).length;
    await until(async () => (await published()).length > before, { timeoutMs: 60_000 });
    await cutPower([disk], () => agent.kill());
    for (const n of numbers) renameSync(join(path, `${round - 1}-${n}`), join(path, `${round}-${n}`));
    await agent.start();
  }
  await agent.control.drained({ name: 'p', flush: true }, AbortSignal.timeout(90_000));
  assert.deepEqual(
    (await published()).sort((a, b) => a - b),
    numbers,
  );
});

test.run();
