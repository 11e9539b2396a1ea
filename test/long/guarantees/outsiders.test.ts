import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { plainClient, valuesOf } from '../../support/guarantees/helpers.ts';

const test = suite('others on the same NATS', { needs: ['nats'], timeoutMs: 120_000 });

test('a plain client sends bytes in, and hears the result and the events', async (context) => {
  const agent = await startPipelineAgent(context);
  const script = `[ -s ${IN} ] && od -An -tx1 ${IN} | tr -d ' \\n' > ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('hex', 'drop', script, { retries: 0 })]), '--wait');
  const [access] = await agent.json('nats');
  const client = await plainClient(context, access);
  const heard = (subject: string) => {
    const messages: any[] = [];
    client.subscribe(subject, { callback: (_, message) => messages.push(message.json()) });
    return messages;
  };
  const [results, events] = [heard('troupe.out.p.hex.out'), heard('troupe.events.>')];

  await client.request('troupe.in.p.drop.out', Uint8Array.of(0, 255, 13, 10), { timeout: 30_000 });
  client.publish('troupe.in.p.drop.out', Uint8Array.of());
  const failure = await until(() => events.find(({ type }) => type === 'snapshot.failed'));
  assert.equal([failure.pipeline, failure.task], ['p', 'hex']);

  assert.equal(await finalResults(agent, 'p/hex/out'), ['00ff0d0a']);
  await client.flush();
  assert.equal([{ keys: {}, ...results[0] }, results.length], [...(await valuesOf(agent, 'p/hex')), 1]);
  assert.equal(results[0].inputs, { in: [(await valuesOf(agent, 'p/drop'))[0].id] });
});

test('two agents that keep taking one pipeline from each other publish nothing twice', async (context) => {
  const nats = await startNats(context);
  const client = await plainClient(context, nats);
  const start = () => startPipelineAgent(context, { args: ['--runtime', 'process', '--nats', nats.url] });
  const agents = await Promise.all([start(), start()]);
  const copy = shell('copy', 'drop', `sleep 0.1; cp ${IN} ${OUT}`, { concurrency: 2, retries: 0 });
  await Promise.all(agents.map((agent) => agent.apply(pipeline('p', [fileDrop(), copy]), '--wait')));

  const sent = range(30).map(String);
  for (const body of sent) await client.jetstream().publish('troupe.in.p.drop.out', body);
  for (const turn of range(4)) {
    const [taker, other] = turn % 2 ? agents : agents.toReversed();
    await taker.control.restart({ name: 'p' });
    await untilTask(taker, 'p/copy', ({ published }) => published >= 5 * turn);
    if (turn === 1) await untilTask(other, 'p/copy', ({ reason }) => reason.includes('taken it over'));
  }
  await agents[1].control.drained({ name: 'p' }, AbortSignal.timeout(60_000));

  // A payload is in the file store of the agent that made it.
  const read = ({ id }) => Promise.any(agents.map((agent) => text(agent.control.read({ id }))));
  const [inputs, results] = [await valuesOf(agents[0], 'p/drop'), await valuesOf(agents[0], 'p/copy')];
  assert.equal(await Promise.all(inputs.map(read)), sent);
  assert.equal(await Promise.all(results.map(read)), sent);
  assert.equal(
    results.map((result) => result.inputs.in),
    inputs.map(({ id }) => [id]),
  );
});

test.run();
