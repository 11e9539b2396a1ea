import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { startTestAgent, type TestAgent, type TestAgentOptions } from '../agent.ts';
import { collect } from '../shell/helpers.ts';
import type { Scope } from '../suite.ts';

export const HUB = { pipeline: 'hub', task: 'in', output: 'out' };
export const EDGE = { pipeline: 'edge', task: 'in', output: 'out' };

export function manifest(name: string, ...tasks: object[]) {
  const spec = { tasks: [{ name: 'in', type: 'FileDrop' }, ...tasks] };
  return { apiVersion: 'koalja.aljabr.io/v1alpha1', kind: 'Pipeline', metadata: { name }, spec };
}

/** With no retries, so that an outage which costs one shows. */
export function forwardTask(url: string, token: string, fields: object = {}) {
  const options = { to: 'hub/in/out', url, token };
  return {
    name: 'up',
    type: 'Forward',
    inputs: [{ name: 'in', from: 'in' }],
    retries: 0,
    options,
    ...fields,
  };
}

export function startAgent(scope: Scope, { args = [], ...options }: TestAgentOptions = {}) {
  return startTestAgent(scope, { ...options, args: ['--runtime', 'process', ...args] });
}

export async function tokenOf(hub: TestAgent, output = 'hub/in/out') {
  return (await hub.run(['forward-token', output])).trim();
}

export function valuesAt(hub: TestAgent, of = HUB) {
  return collect(hub.control.values({ of }));
}

export function contentOf(agent: TestAgent, { id }: { id: string }) {
  return buffer(agent.control.read({ id }));
}

/** A TCP proxy in front of an agent, wherever it listens now, that does what a bad link does. */
export async function badLink(scope: Scope, agent: Pick<TestAgent, 'url'>) {
  const sockets = new Set<Socket>();
  const link = {
    url: '',
    /** Bytes that the senders have put on it. */
    sent: 0,
    requests: 0,
    cuts: 0,
    lostAnswers: 0,
    isDown: false,
    bytesPerSecond: Infinity,
    /** A connection breaks after carrying so many bytes towards the agent. */
    cutAfterBytes: Infinity,
    /** Sees each answer, and says whether the connection breaks in its place. */
    loses: (_answer: string): boolean => false,
  };
  const server = createServer({ noDelay: true }, (client) => {
    client.on('error', () => {});
    if (link.isDown) return void client.destroy();
    const upstream = connect({ host: '127.0.0.1', port: Number(new URL(agent.url).port), noDelay: true });
    let carried = 0;
    sockets.add(client);
    client.on('data', (data) => {
      link.sent += data.length;
      link.requests += data.includes('POST /forward/') ? 1 : 0;
      const passed = link.isDown ? data.subarray(0, 0) : data.subarray(0, link.cutAfterBytes - carried);
      carried += passed.length;
      upstream.write(passed);
      if (passed.length < data.length) {
        link.cuts += 1;
        client.destroy();
      } else if (link.bytesPerSecond < Infinity) {
        client.pause();
        setTimeout(() => client.resume(), (1000 * data.length) / link.bytesPerSecond);
      }
    });
    upstream.on('data', (data) => {
      if (!link.loses(data.toString())) return void client.write(data);
      link.lostAnswers += 1;
      client.destroy();
    });
    client.on('close', () => sockets.delete(client) && upstream.end());
    upstream.on('error', () => {}).on('close', () => client.destroy());
  }).listen(0, '127.0.0.1');
  scope.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, 'listening');
  link.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return link;
}
