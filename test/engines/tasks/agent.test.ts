import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { plainClient } from '../../support/nats/helpers.ts';
import { startTestAgent, type TestAgent } from '../../support/agent.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('built-in types in the agent', { needs: ['nats'], timeoutMs: 120_000 });
const args = ['--runtime', 'process'];

/** A pipeline of tasks in a row, named t0, t1 and so on, each with the input `in` and the output `out`. */
function row(name: string, ...tasks: { type?: string; options?: object; [field: string]: unknown }[]) {
  return {
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name },
    spec: {
      tasks: tasks.map(({ options, ...task }, n) => ({
        name: `t${n}`,
        inputs: n > 0 ? [{ name: 'in', typeRef: 'file' }] : [],
        ...(task.type === 'FolderSink'
          ? { options }
          : {
              outputs: [{ name: 'out', typeRef: 'file', ready: task.type ? 'Auto' : 'Succeeded', options }],
            }),
        ...task,
      })),
      links: tasks
        .slice(1)
        .map((_, n) => ({ name: `l${n}`, sourceRef: `t${n}/out`, destinationRef: `t${n + 1}/in` })),
      types: [{ name: 'file', protocol: 'File' }],
    },
  };
}

function results(agent: TestAgent, address: string, count: number): Promise<string[]> {
  const enough = async () => {
    const texts = await agent.results(address);
    return texts.length >= count && texts;
  };
  return until(enough, { what: `${count} values of ${address}`, intervalMs: 100, timeoutMs: 60_000 });
}

const visible = (folder: string) => fs.readdirSync(folder).filter((name) => !name.startsWith('.'));

test('the folder-to-folder example gives one result for each file, however often it is killed', async (context) => {
  const [inbox, outbox] = [tempDir(context), tempDir(context)];
  const example = fs.readFileSync(
    new URL('../../../examples/folder-to-folder.yaml', import.meta.url),
    'utf8',
  );
  const agent = await startTestAgent(context, { args });
  await agent.apply(
    example.replace('path: inbox', `path: ${inbox}`).replace('path: outbox', `path: ${outbox}`),
  );
  const titles: string[] = [];
  for (let round = 0; round < 3; round++) {
    const before = titles.length;
    while (titles.length < before + 30) {
      titles.push(`"title ${titles.length}"`);
      fs.writeFileSync(join(inbox, `${titles.length}.json`), `{"title": ${titles.at(-1)}}`);
    }
    await until(() => visible(outbox).length > before, { intervalMs: 2 });
    await agent.restart();
  }
  assert.deepEqual(await results(agent, 'folder-to-folder/pick/out', 90), titles);
  await until(() => visible(outbox).length >= 90 && fs.readdirSync(outbox).length === visible(outbox).length);
  const written = visible(outbox).map((name) => fs.readFileSync(join(outbox, name), 'utf8'));
  assert.deepEqual(written.sort(), titles.sort());
});

test('a file keeps its name and bytes through a chain of pipelines that come and go', async (context) => {
  const content = randomBytes(1e6);
  const [inbox, outbox] = [tempDir(context, { 'my photo.jpg': content }), tempDir(context)];
  const agent = await startTestAgent(context, { args });
  const chained = { type: 'NATS', options: { subject: 'troupe.out.up.t0.out' } };
  await agent.apply(row('down', chained, { type: 'FolderSink', options: { path: outbox } }));
  await agent.apply(row('up', { type: 'FolderWatch', options: { path: inbox, settle: '10ms' } }));
  await until(() => visible(outbox).length);
  assert.ok(fs.readFileSync(join(outbox, 'my photo.jpg')).equals(content));

  await agent.run(['delete', 'up', '--purge']);
  await agent.apply(row('up', { type: 'FileDrop' }));
  await agent.drop('up/t0', 'second life');
  await agent.restart();
  await agent.drop('up/t0', 'after a crash');
  assert.deepEqual((await results(agent, 'down/t0/out', 3)).slice(1), ['second life', 'after a crash']);
});

test('an upload is split into lines, each is posted, and a failed request is set aside', async (context) => {
  const server = http.createServer((request, response) => {
    void buffer(request).then((body) =>
      response.writeHead(body.includes('bad') ? 500 : 200).end(body.toString('hex')),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const options = { url, method: 'POST', body: '{{readURIAsText .snapshot.in.uri}}' };
  const agent = await startTestAgent(context, { args });
  await agent.apply(
    row(
      'p',
      { type: 'FileDrop' },
      { type: 'FileSplit' },
      { type: 'REST', launchPolicy: 'Custom', retries: 0, options },
    ),
  );
  await agent.drop('p/t0', Buffer.from('a\r\nbad\n\n\xff', 'latin1'));
  assert.deepEqual(await results(agent, 'p/t2/out', 3), ['61', '', 'ff']);
  assert.match((await agent.json('failed'))[0].reason, /answered with 500/);
});

test('a plain NATS request and a schedule each make values', async (context) => {
  const { url } = await startNats(context);
  const agent = await startTestAgent(context, { args: [...args, '--nats', url] });
  await agent.apply(row('ticks', { type: 'Schedule', options: { cron: '* * * * * *' } }));
  await agent.apply(row('heard', { type: 'NATS', options: { subject: 'sensors.>' } }));
  const client = await plainClient(context, url);
  const answer = await until(() => client.request('sensors.roof', Buffer.from('21.5'), { timeout: 30_000 }));
  await agent.restart();
  assert.deepEqual(await results(agent, 'heard/t0/out', 1), ['21.5']);
  assert.equal(
    await agent.run(['cat', answer.json<Record<string, string>>()['annotatedvalue-id'] ?? '']),
    '21.5',
  );
  const ticks = await results(agent, 'ticks/t0/out', 3);
  assert.deepEqual(ticks, [...new Set(ticks)].sort());
});

test.run();

const containers = suite('built-in types beside containers', {
  needs: ['nats', 'docker'],
  timeoutMs: 120_000,
});
const shell = (script: string, more = {}) => ({
  executor: { image: 'busybox', command: ['sh', '-c', script], ...more },
});

containers(
  "a folder made by one user's container is run by another's, and reaches a sink",
  async (context) => {
    const outbox = tempDir(context);
    const make = `umask 077; mkdir -p {{.outputs.out.path}}/empty; cd {{.outputs.out.path}}
    cp {{.inputs.in.path}} tool; chmod u+x tool; ln -s tool link`;
    const use = `! touch {{.inputs.in.path}}/tool && cp -R {{.inputs.in.path}} {{.outputs.out.path}} &&
    {{.inputs.in.path}}/link > {{.outputs.out.path}}/said`;
    const agent = await startTestAgent(context);
    const sink = { type: 'FolderSink', options: { path: outbox } };
    await agent.apply(
      row('p', { type: 'FileDrop' }, shell(make), shell(use, { securityContext: { runAsUser: 1234 } }), sink),
    );
    await agent.drop('p/t0', '#!/bin/sh\nid -u\n');
    const folder = join(outbox, await until(() => visible(outbox)[0], { timeoutMs: 60_000 }));
    assert.deepEqual(visible(folder), ['empty', 'link', 'said', 'tool']);
    assert.equal(fs.readFileSync(join(folder, 'said'), 'utf8'), '1234\n');
  },
);

containers.run();
