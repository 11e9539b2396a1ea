import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { spawnTroupe, troupe } from '../../support/agent.ts';
import { isAlive } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the demo, without Docker', { needs: ['nats'], timeoutMs: 90_000 });

const servicePids = (text) =>
  [...text.matchAll(/(?:process id|answers): (\d+)/g)].map(([, pid]) => Number(pid));

test('the demo says that it runs on the host, heals, gives results and leaves nothing', async (context) => {
  const folder = tempDir(context);
  const { code, stdout, stderr } = await troupe(['demo'], {
    env: { TMPDIR: folder, TROUPE_STATE_DIR: join(folder, 'unused') },
  });
  assert.equal([code, stderr], [0, ''], stdout + stderr);
  assert.match(stdout, /uses the process runtime[^]*value\.txt → 5 × value/);
  assert.equal(servicePids(stdout).map(isAlive), [false, false]);
  assert.equal(readdirSync(folder), []);
});

test('the demo cleans up after Ctrl-C', async (context) => {
  const folder = tempDir(context);
  const demo = spawnTroupe(['demo'], { env: { TMPDIR: folder } });
  await until(() => demo.stdout().includes('3. Send'), { intervalMs: 5 });
  demo.child.kill('SIGINT');
  const { code, stdout, stderr } = await demo.ended;
  assert.is(code, 1);
  assert.match(stderr, 'error: interrupted');
  assert.equal(servicePids(stdout).map(isAlive), [false, false]);
  assert.equal(readdirSync(folder), []);
});

test.run();
