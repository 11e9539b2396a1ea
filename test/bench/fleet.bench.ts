import { readFileSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../support/agent.ts';
import { FLEET, fileOf } from '../support/fleet/fleet.ts';
import { startRelay } from '../support/nats/relay.ts';
import { range } from '../support/pipelines.ts';
import { freePorts } from '../support/rig-nats.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/wait.ts';
import { simulatedDevice } from './fleet-device.ts';
import { cpuMs, LONG, residentMb } from './measure.ts';

const DEVICES = Number(process.env.DEVICES ?? 1000);
const APPLICATIONS = 5;
const IDLE_MS = 60_000;
const slowly = { timeoutMs: 900_000, intervalMs: 500 };
const fleet = FLEET;

const show = (name: string, figure: string) => console.log(`${name.padEnd(36)}${figure}`);

/** A manifest of about 1 kB. */
function application(number: number, release: number, rollout?: object) {
  const env = [
    ...range(15).map((n) => ({ name: `SETTING_${n}`, value: `the value of setting number ${n}` })),
    { name: 'TOKEN', fromSecret: 'token' },
  ];
  const containers = [{ name: 'main', image: `registry.example.com/app${number}:${release}`, env }];
  return fileOf({ name: `app${number}`, rollout, spec: { containers } }, `${number}.json`);
}

const test = suite('a fleet', { needs: ['nats'], ...LONG });

test(`a rollout reaches ${DEVICES} devices`, async (context) => {
  console.log(
    `\n${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}, load ${loadavg()[0]}`,
  );
  const [port] = await freePorts(1);
  const hub = await startTestAgent(context, {
    command: 'fleet serve',
    args: [FLEET, '--runtime', 'process', '--nats-listen', `127.0.0.1:${port}`],
  });
  const { control } = hub;
  const relay = await startRelay(context, port);
  await control.fleetSetSecret({ fleet, name: 'token', value: Buffer.from('a secret of every device') });
  assert.ok(
    (await control.fleetApply({ fleet, files: range(APPLICATIONS).map((n) => application(n, 0)) })).ok,
  );
  const pidOf = (folder: string) =>
    JSON.parse(readFileSync(join(hub.stateDir, folder, 'server.json'), 'utf8')).process.pid;
  const pids = [hub.pid, pidOf('switchboard'), pidOf('nats')];
  const emptyMb = pids.map(residentMb);

  const devices: ReturnType<typeof simulatedDevice>[] = [];
  context.defer(() => Promise.all(devices.map((device) => device.stop())));
  for (const index of range(DEVICES))
    devices.push(
      simulatedDevice(
        await control.fleetEnrol({
          fleet,
          device: `device-${index}`,
          labels: {},
          addresses: [new URL(relay.url).host],
        }),
      ),
    );
  const changes = range(APPLICATIONS).map((n) => ({
    kind: 'Application' as const,
    name: `app${n}`,
    revision: 1,
  }));
  await until(async () => {
    const { online, behind } = await control.fleetProgress({ fleet, changes });
    return online === DEVICES && behind.length === 0;
  }, slowly);

  /** What `work` costs for each device. */
  async function load(work: () => Promise<unknown>): Promise<string> {
    const read = () => [relay.bytes.up / 1000, relay.bytes.down / 1000, ...pids.map(cpuMs)];
    const before = read();
    await work();
    const [up, down, own, board, store] = read().map((total, index) =>
      ((total - before[index]) / DEVICES).toFixed(1),
    );
    return `${up} kB up, ${down} kB down; CPU: ${own} ms in the hub, ${board} ms in the devices' NATS, ${store} ms in the store`;
  }
  show('An idle minute, for each device', await load(() => sleep(IDLE_MS)));

  const began = performance.now();
  const running = () => devices.filter(({ images }) => images.get('app1')?.endsWith(':1')).length;
  const cost = await load(async () => {
    await control.fleetApply({ fleet, files: [application(1, 1, { canary: 1, batch: '25%', soak: '1s' })] });
    await until(() => /rollout\.(completed|failed)/.test(hub.log()), slowly);
  });
  show('A rollout, for each device', cost);
  const { rollouts } = await control.fleetStatus({ fleet });
  assert.equal([rollouts[0].state, running()], ['completed', DEVICES]);
  show(`Its ${rollouts[0].stages} stages`, `${((performance.now() - began) / 1000).toFixed(1)} s`);
  const grown = pids.map((pid, index) => ((1024 * (residentMb(pid) - emptyMb[index])) / DEVICES).toFixed(0));
  show(
    'Memory for each device',
    `${grown[0]} kB in the hub, ${grown[1]} kB in the devices' NATS, ${grown[2]} kB in the store`,
  );
  const asked = performance.now();
  await control.fleetStatus({ fleet });
  show('The status of all', `${((performance.now() - asked) / 1000).toFixed(2)} s`);
});

test.run();
