import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { freePorts } from './rig-nats.ts';
import { Daemon, runProgram } from './rig-programs.ts';
import type { Scope } from './suite.ts';
import { tempDir } from './temp.ts';

export type Broker = Daemon & { url: string; port: number };

export interface BrokerOptions {
  /** More lines for mosquitto.conf, after those of the listener. */
  config?: string;
  /** Passwords by user. With these, no other login is let in. */
  users?: Record<string, string>;
}

/** A mosquitto of the test's own. It keeps its port, and its sessions through `stop()` but not through `kill()`. */
export async function startBroker(scope: Scope, { config = '', users }: BrokerOptions = {}): Promise<Broker> {
  const folder = tempDir(scope);
  const [port = 0] = await freePorts(1);
  const [configFile, passwords] = [join(folder, 'mosquitto.conf'), join(folder, 'passwords')];
  writeFileSync(passwords, '', { mode: 0o600 });
  for (const login of Object.entries(users ?? {}))
    await runProgram('mosquitto_passwd', ['-b', passwords, ...login]);
  const lines = [
    `user ${userInfo().username}`,
    'persistence true',
    `persistence_location ${folder}/`,
    users ? `password_file ${passwords}` : 'allow_anonymous true',
    `listener ${port} 127.0.0.1`,
    config,
  ];
  writeFileSync(configFile, `${lines.join('\n')}\n`);
  const broker = new Daemon({
    program: 'mosquitto',
    args: () => ['-c', configFile],
    logFile: join(folder, 'mosquitto.log'),
    async ready() {
      const socket = connect(port, '127.0.0.1');
      return once(socket, 'connect').finally(() => socket.destroy());
    },
  });
  scope.defer(() => broker.kill());
  await broker.start();
  return Object.assign(broker, { url: `mqtt://127.0.0.1:${port}`, port });
}
