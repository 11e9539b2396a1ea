import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startTestAgent, type TestAgent, type TestAgentOptions } from '../agent.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';
import { until } from '../wait.ts';
import { FLEET } from './fleet.ts';

export const BRISK = {
  fleet: { checkMs: 100, stageLookMs: 200, silenceMs: 4000 },
  links: { reconnectMs: 300 },
};

export function startHub(scope: Scope, args = ['--nats-listen', '127.0.0.1:0'], stateDir?: string) {
  return startTestAgent(scope, {
    command: 'fleet serve',
    args: [FLEET, '--runtime', 'process', ...args],
    settings: BRISK,
    stateDir,
  });
}

/** Gives the path of the device's file. */
export async function enrol(scope: Scope, hub: TestAgent, name: string, ...flags: string[]): Promise<string> {
  const file = join(tempDir(scope), `${name}.json`);
  await hub.run(['fleet', 'enrol', FLEET, name, '--out', file, ...flags]);
  return file;
}

export const invitationIn = (file: string) => JSON.parse(readFileSync(file, 'utf8'));

export const fleetStatus = (hub: TestAgent) => hub.control.fleetStatus({ fleet: FLEET });

export const deviceOf = async (hub: TestAgent, name: string) =>
  (await fleetStatus(hub)).devices.find((each) => each.name === name);

/** Resolves once the hub has its report. */
export async function joinWith(
  scope: Scope,
  hub: TestAgent,
  file: string,
  { args = [], settings }: TestAgentOptions = {},
) {
  const device = await startTestAgent(scope, {
    args: ['--runtime', 'process', '--join', file, ...args],
    settings: { ...BRISK, ...settings },
  });
  await until(async () => (await deviceOf(hub, device.name))?.online, { what: `${device.name} to report` });
  return device;
}

/** Applications whose every start adds a line to one file: the application, the device and a word. */
export function diary(scope: Scope) {
  const path = join(tempDir(scope), 'starts');
  const lines = () =>
    (existsSync(path) ? readFileSync(path, 'utf8').trim().split('\n') : []).map((line) => line.split(' '));
  return {
    application(
      name: string,
      word: string,
      { next = 'exec sleep 600', env = [] as object[], rollback = false, ...top }: any = {},
    ) {
      const script = `echo ${name} \${SYNPSE_DEVICE_NAME} ${word} >> ${path}; ${next}`;
      return {
        name,
        ...top,
        spec: { rollback, execs: [{ name: 'main', command: 'sh', args: ['-c', script], env }] },
      };
    },
    /** The devices on which it has started with this word, in the order of their first starts. */
    devices: (name: string, word: string) => [
      ...new Set(
        lines()
          .filter(([app, , said]) => app === name && said === word)
          .map(([, device]) => device),
      ),
    ],
    /** By device, the word of its last start. */
    latest: (name: string) =>
      Object.fromEntries(
        lines()
          .filter(([app]) => app === name)
          .map(([, device, word]) => [device, word]),
      ),
  };
}

export const onFleet = (hub: TestAgent, args: string[], manifest?: object) =>
  hub.attempt([...args, '--fleet', FLEET], { input: manifest && JSON.stringify(manifest) });
