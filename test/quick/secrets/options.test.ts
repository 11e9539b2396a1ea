import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { NatsConnection } from 'nats';
import * as assert from 'uvu/assert';
import { WebSocketServer } from 'ws';
import { tokenOf } from '../../../adapters/nats/streams/layout.ts';
import { openOne, originsIn, result, specOf } from '../../contracts/links-samples.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { fileDrop, finalResults, pipeline, startPipelineAgent } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig-nats.ts';
import { type Scope, suite } from '../../support/suite.ts';

const test = suite("a task's options", { needs: ['nats'] });

const SECRET = 'hunter2';

function textUnder(folder: string): string {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile())
    .map((path) => readFileSync(path, 'latin1'))
    .join('\n');
}

test('reach the server that they are for, and neither NATS nor anything that is shown', async (context) => {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(`${request.url} ${request.headers.authorization}`);
    response.writeHead(requests.length === 1 ? 200 : 403).end('answer');
  }).listen(0, '127.0.0.1');
  context.defer(() => server.close());
  await once(server, 'listening');
  const options = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks/${SECRET}?key=${SECRET}`,
    method: 'POST',
    headers: `Authorization: Bearer ${SECRET}`,
    body: `password=${SECRET}`,
  };
  const post = {
    name: 'post',
    type: 'REST',
    retries: 0,
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out', ready: 'Auto', options }],
  };
  const nats = await startNats(context);
  // Stately's stream has whole contexts and events, where the recorder has samples.
  const streamed: string[] = [];
  const stately = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  context.defer(() => stately.close());
  await once(stately, 'listening');
  const connected = once(stately, 'connection');
  const statelyUrl = `ws://127.0.0.1:${(stately.address() as AddressInfo).port}`;
  const agent = await startPipelineAgent(context, {
    args: ['--runtime', 'process', '--nats', nats.url, '--log-level', 'debug', '--stately-url', statelyUrl],
  });
  (await connected)[0].on('message', (message: Buffer) => streamed.push(message.toString()));
  await agent.apply(pipeline('hook', [fileDrop(), post]));
  const id = await agent.drop('hook/drop', 'taken');
  await agent.drop('hook/drop', 'refused');
  assert.equal(await finalResults(agent, 'hook/post/out'), ['answer']);
  assert.equal(requests, Array(2).fill(`/hooks/${SECRET}?key=${SECRET} Bearer ${SECRET}`));

  const commands = [['status'], ['why', 'hook'], ['failed'], ['lineage', '--forwards', id]];
  const shown = await Promise.all(commands.map((words) => agent.run([...words, '--json'])));
  const places = {
    commands: shown.join('\n'),
    log: agent.log(),
    nats: textUnder(nats.dataDir),
    recording: textUnder(join(agent.stateDir, 'recorder')),
    stately: streamed.join('\n'),
  };
  for (const [place, text] of Object.entries(places)) assert.match(text, 'post', `${place} is empty`);
  assert.equal(
    Object.keys(places).filter((place) => places[place].includes(SECRET)),
    [],
  );
});

/** Each message that the stream of pipelines and that of their parts still hold. */
async function catalogMessages(client: NatsConnection): Promise<Buffer[]> {
  const { streams } = await client.jetstreamManager();
  const bodies: Buffer[] = [];
  for await (const { config, state } of streams.list()) {
    if (!['troupe_pipelines', 'troupe_parts'].includes(config.name)) continue;
    for (let seq = state.first_seq; seq <= state.last_seq; seq++) {
      const message = await streams.getMessage(config.name, { seq }).catch(() => undefined);
      if (message) bodies.push(Buffer.from(message.data));
    }
  }
  return bodies;
}

/** A pipeline with one result, whose record is as release 0.1.0 wrote it: with its options. */
async function storedInClear(scope: Scope, { fleet, midChange }: { fleet?: object; midChange?: boolean }) {
  const nats = await startNats(scope);
  const client = await plainClient(scope, nats.url);
  const options = { headers: `Authorization: ${SECRET}` };
  const plain = { ...specOf('p'), ...(fleet && { fleet }) } as ReturnType<typeof specOf>;
  const tasks = plain.tasks.map((task) => ({
    ...task,
    options,
    outputs: task.outputs.map((output) => ({ ...output, options })),
    written: { Name: task.name, Outputs: [{ Options: options }] },
  }));
  const spec = { ...plain, tasks };
  const log = (await linksTo(scope, nats.url).open(plain)).tasks.get('t')!.outputs.get('o')!;
  await log.append([result(log, 1)]);

  const record = JSON.parse(String((await catalogMessages(client))[0]));
  const change = midChange ? { from: record.tasks, undo: { spec } } : undefined;
  // Twice, as a crash between a write and the removal of what it replaced leaves it.
  for (const _ of [1, 2]) {
    const body = JSON.stringify({ ...record, spec, change });
    await client.jetstream().publish(`troupe.store.pipelines.${tokenOf('p')}`, body);
  }
  const holdsSecret = async () => (await catalogMessages(client)).some((body) => body.includes(SECRET));
  assert.ok(await holdsSecret());
  return { spec, links: linksTo(scope, nats.url), holdsSecret };
}

for (const [which, how] of Object.entries({
  'a pipeline': {},
  "a fleet's pipeline": { fleet: { name: 'shops', revision: 3 } },
  'a pipeline whose change was cut short': { midChange: true },
})) {
  test(`that release 0.1.0 stored go when ${which} is opened, and its values stay`, async (context) => {
    const { spec, links, holdsSecret } = await storedInClear(context, how);
    const log = (await links.open(spec)).tasks.get('t')!.outputs.get('o')!;
    assert.not.ok(await holdsSecret());
    await log.append([result(log, 2)]);
    assert.equal(await originsIn(log), ['s1', 's2']);
  });
}

test('that release 0.1.0 stored also go from a deleted pipeline, which nobody opens', async (context) => {
  const { links, holdsSecret } = await storedInClear(context, {});
  assert.equal(await links.pipelines(), ['p']);
  assert.not.ok(await holdsSecret());
  assert.equal(await originsIn((await openOne(links)).log), ['s1']);
});

test.run();
