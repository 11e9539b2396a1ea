import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { startTestAgent } from '../../support/agent.ts';
import { fileDrop, pipeline } from '../../support/pipelines.ts';
import { cutPower, newDisk } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('sinks with subfolders in a power cut', { needs: ['nats', 'power'], timeoutMs: 180_000 });
const EACH_ROUND = 30;

function filesIn(folder: string) {
  const paths = existsSync(folder) ? (readdirSync(folder, { recursive: true }) as string[]) : [];
  return paths.filter((path) => statSync(join(folder, path)).isFile());
}

test('each value is kept once, and the newest stays where values replace each other', async (context) => {
  const disks = [newDisk(context), newDisk(context)];
  const [kept, replaced] = ['kept', 'replaced'].map((name) => join(disks[1].path, name));
  const stateDir = join(disks[0].path, 'state');
  const agent = await startTestAgent(context, { stateDir, args: ['--runtime', 'process'] });
  const sink = (name: string, options: object) => ({
    name,
    type: 'FolderSink',
    inputs: [{ name: 'in', from: 'drop' }],
    concurrency: 4,
    options: { fileName: '{{.keys.run}}/deep/{{.name}}', ...options },
  });
  const sinks = [sink('keep', { path: kept }), sink('replace', { path: replaced, onConflict: 'replace' })];
  await agent.apply(pipeline('p', [fileDrop(), ...sinks]), '--wait');
  const drained = () => agent.control.drained({ name: 'p' }, AbortSignal.timeout(60_000));

  const sent: string[] = [];
  const newest: Record<string, string> = {};
  for (const round of [0, 1, 2]) {
    const files = Array.from({ length: EACH_ROUND }, (_, n) => {
      const [run, text] = [`${round}-${n % 3}`, `${round} ${n}`];
      sent.push(`${run}: ${text}`);
      newest[`${run}/deep/x.txt`] = text;
      return { name: 'x.txt', keys: { run }, contents: Buffer.from(text) };
    });
    const to = { pipeline: 'p', task: 'drop', output: 'out' };
    for await (const id of agent.control.pushAll({ to, files })) assert.ok(id);
    // The last cut comes when nothing is left to repeat, so all must be on the disk.
    await (round === 2 ? drained() : until(() => filesIn(kept).length > round * EACH_ROUND + 3));
    await cutPower(disks, () => agent.kill());
    await agent.start();
    await agent.control.settled({ kind: 'Pipeline', name: 'p' }, AbortSignal.timeout(30_000));
  }
  await drained();

  const read = (folder: string, path: string) => readFileSync(join(folder, path), 'utf8');
  const found = filesIn(kept).map((path) => `${path.split('/')[0]}: ${read(kept, path)}`);
  assert.deepEqual(found.sort(), sent.sort());
  assert.deepEqual(Object.fromEntries(filesIn(replaced).map((path) => [path, read(replaced, path)])), newest);
});

test.run();
