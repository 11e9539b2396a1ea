import { createReadStream, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { restore } from '../../../adapters/storage/state/restore.ts';
import { checkedLedger, emptyLedger } from '../../../machines/pipelines/task/ledger.ts';
import { TestAgent } from '../../support/agent.ts';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
} from '../../support/pipelines.ts';
import { collect } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('a stored state folder', { needs: ['nats'], timeoutMs: 120_000 });

const folder = fileURLToPath(new URL('../../support/compatibility/fixtures', import.meta.url));
const fixtures = readdirSync(folder).sort();

async function restored(scope, name: string): Promise<string> {
  const stateDir = tempDir(scope);
  await restore(stateDir, createReadStream(join(folder, name)));
  return stateDir;
}

for (const name of fixtures) {
  test(`from ${name} carries on`, async (context) => {
    assert.not.match(
      gunzipSync(readFileSync(join(folder, name))).toString('latin1'),
      /\/(home|root|Users|work\/team)\b/,
    );
    const agent = await startPipelineAgent(context, { stateDir: await restored(context, name) });
    const { control } = agent;
    const to = { pipeline: 'kept', task: 'drop', output: 'out' };
    assert.equal(await finalResults(agent, 'kept/join/out'), ['abc']);
    const before = await collect(control.values({ of: to }));

    // A key is remembered, and one more value fills the window.
    const again = (body: string) => control.push({ to, bytes: [Buffer.from(body)], key: 'e' });
    assert.is(await again(`e${'.'.repeat(2000)}`), before[4].id);
    assert.match(await again('other').catch(String), `this key was used for ${before[4].id}`);
    const id = await control.push({ to, bytes: [Buffer.from('f')] });
    assert.equal(await finalResults(agent, 'kept/join/out'), ['abc', 'def']);
    const [, joined] = await collect(control.values({ of: { ...to, task: 'join' } }));
    assert.equal(joined.inputs, { in: [before[3].id, before[4].id, id] });

    const [setAside, ...others] = await collect(control.failed({}));
    assert.equal([setAside.exitCode, setAside.logTail, others], [3, ['no b, please'], []]);
    const join3 = shell('join', { in: { from: 'drop', requiredSequenceLength: 3 } }, 'true');
    await agent.apply(pipeline('kept', [fileDrop(), join3, shell('fussy', 'drop', `cp ${IN} ${OUT}`)]));
    await control.retry({ id: setAside.id });
    const results = await finalResults(agent, 'kept/fussy/out');
    assert.equal(
      results.map((each) => each.trim()),
      ['1', '1', '1', '2001', '1', 'b'],
    );

    assert.is((await agent.status()).applications[0].state, 'stopped');
    await control.start({ name: 'greeter' });
    // Only the secret's own value is masked.
    await until(
      async () => (await collect(control.logs({ name: 'greeter' })))[0]?.line === 'the word is ***',
    );
    assert.equal([agent.name, (await agent.status()).errors], ['fixture', []]);
  });
}

test('every JSON file in it has a stamp', async (context) => {
  const stateDir = await restored(context, fixtures.at(-1)!);
  const files = readdirSync(stateDir, { recursive: true, encoding: 'utf8' }).filter((path) =>
    /\.jsonl?$/.test(path),
  );
  assert.ok(files.length > 5);
  const unstamped = files.filter((path) => {
    const { version, format } = JSON.parse(readFileSync(join(stateDir, path), 'utf8').split('\n')[0]);
    return !Number.isInteger(version ?? format);
  });
  assert.equal(unstamped, []);
});

for (const part of [
  'troupe.json',
  'events.jsonl',
  'records/catalog',
  'records/applications',
  'files/format.json',
  'nats/server.json',
]) {
  test(`with a newer ${part}, the agent says to upgrade and leaves that as it is`, async (context) => {
    const stateDir = await restored(context, fixtures.at(-1)!);
    const path = join(stateDir, part, part.includes('.') ? '' : readdirSync(join(stateDir, part))[0]);
    const newer = readFileSync(path, 'utf8').replace(/"(version|format)":\d+/, '"$1":999');
    writeFileSync(path, newer);
    const agent = new TestAgent(context, { stateDir });
    const run = agent.spawn(['run', '--runtime', 'process', '--listen', '0']);
    context.onFailure(() => console.error(run.stderr()));
    const advice = /format 999.*upgrade/i;
    await until(async () => advice.test(run.stderr()) || advice.test(JSON.stringify(await agent.status())));
    run.child.kill();
    await run.ended;
    assert.is(readFileSync(path, 'utf8'), newer);
  });
}

test('a newer journal is refused', () => {
  assert.throws(() => checkedLedger({ ...emptyLedger, format: 999 }), /format 999.*upgrade/);
});

test.run();
