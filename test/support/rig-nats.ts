import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Daemon } from './rig-programs.ts';
import type { Scope } from './suite.ts';
import { tempDir } from './temp.ts';
import { until } from './wait.ts';

export type NatsServer = Daemon & { url: string; port: number; dataDir: string };

export interface NatsOptions {
  /** More flags, such as `['--user', 'a', '--pass', 'b']`. */
  args?: string[];
  /** The text of a configuration file, such as `max_payload: 1024`. */
  config?: string;
  jetstream?: boolean;
  /** Such as `nats-server-2.10`. */
  program?: string;
}

/** A nats-server of the test's own. It keeps its port and its data across restarts, and ends with `scope`. */
export async function startNats(
  scope: Scope,
  { args = [], config = '', jetstream = true, program = 'nats-server' }: NatsOptions = {},
): Promise<NatsServer> {
  const folder = tempDir(scope);
  const dataDir = join(folder, 'data');
  const configFile = join(folder, 'nats.conf');
  writeFileSync(configFile, `ports_file_dir: ${JSON.stringify(folder)}\n${config}\n`);

  // -1 lets the server pick a free port, which it then names in a file.
  let port = -1;
  const storage = jetstream ? ['--jetstream', '--store_dir', dataDir] : [];
  const server: Daemon = new Daemon({
    program,
    args: () => ['--config', configFile, '--addr', '127.0.0.1', '--port', String(port), ...storage, ...args],
    logFile: join(folder, 'nats.log'),
    ready: () => {
      const ports = readFileSync(join(folder, `${program}_${server.pid}.ports`), 'utf8');
      port = Number(new URL((JSON.parse(ports) as { nats: [string] }).nats[0]).port);
      return greets(port);
    },
  });
  scope.defer(() => server.kill());
  await server.start();
  return Object.assign(server, { url: `nats://127.0.0.1:${port}`, port, dataDir });
}

/** A server of a cluster. `monitor` gives one of its monitoring pages, such as `varz`. */
export type NatsNode = NatsServer & { monitor(page: string): Promise<any> };

/** Three servers in one JetStream cluster. Returns once they have a leader that knows them all. */
export async function startNatsCluster(
  scope: Scope,
  options: NatsOptions & { configOf?: (index: number) => string } = {},
): Promise<NatsNode[]> {
  // Each server must be told the others' cluster ports before any of them runs.
  const ports = await freePorts(6);
  const routes = ports.slice(0, 3).map((port) => `nats://127.0.0.1:${port}`);
  const monitors = ports.slice(3);
  const servers: NatsNode[] = [];
  for (const [index, route] of routes.entries()) {
    const identity = ['--name', `node-${index}`, '--http_port', String(monitors[index])];
    const peers = ['--cluster_name', 'rig', '--cluster', route, '--routes', routes.join(',')];
    const server = await startNats(scope, {
      ...options,
      config: options.configOf?.(index) ?? options.config,
      args: [...identity, ...peers, ...(options.args ?? [])],
    });
    servers.push(Object.assign(server, { monitor: (page: string) => monitored(monitors[index], page) }));
  }
  await until(async () => (await Promise.all(servers.map(leadsTwoOthers))).includes(true), {
    what: 'the cluster to elect a leader',
    timeoutMs: 60_000,
    intervalMs: 100,
  });
  return servers;
}

export async function monitored(port: number, page: string): Promise<any> {
  return (await fetch(`http://127.0.0.1:${port}/${page}`, { headers: { connection: 'close' } })).json();
}

async function leadsTwoOthers(node: NatsNode): Promise<boolean> {
  const state: { meta_cluster?: { replicas?: { current: boolean }[] } } = await node.monitor('jsz');
  return state.meta_cluster?.replicas?.filter(({ current }) => current).length === 2;
}

export async function freePorts(count: number): Promise<number[]> {
  const holders = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(holders.map((holder) => once(holder, 'listening')));
  const ports = holders.map((holder) => (holder.address() as AddressInfo).port);
  await Promise.all(holders.map((holder) => once(holder.close(), 'close')));
  return ports;
}

function greets(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1');
    socket.on('error', () => {}).on('close', () => resolve(false));
    socket.once('data', () => {
      resolve(true);
      socket.destroy();
    });
  });
}
