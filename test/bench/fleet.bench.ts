import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { untilFleetFollows } from '../../adapters/cli/fleet.ts';
import { FakeRuntime } from '../../adapters/memory/runtime.ts';
import { assembleAgent, connectFleet } from '../../assembly/index.ts';
import { FLEET, fileOf } from '../support/fleet/fleet.ts';
import { linksTo } from '../support/nats/helpers.ts';
import { range } from '../support/pipelines.ts';
import { freePorts, monitored, startNats } from '../support/rig-nats.ts';
import { suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { until } from '../support/wait.ts';
import { cpuMs, LONG, residentMb } from './measure.ts';

const DEVICES = Number(process.env.DEVICES ?? 200);
const APPLICATIONS = 5;
const CHANGES = 5;
const IDLE_MS = 60_000;
const LARGE_FLEET = 10_000;
const slowly = { timeoutMs: 600_000, intervalMs: 500 };

const show = (name: string, figure: string) => console.log(`${name.padEnd(44)}${figure}`);

/** A manifest of about 1 kB. */
function application(number: number, release: number) {
  const env = range(15).map((n) => ({ name: `SETTING_${n}`, value: `the value of setting number ${n}` }));
  const containers = [{ name: 'main', image: `registry.example.com/app${number}:${release}`, env }];
  return fileOf(
    { name: `app${number}`, scheduling: { type: 'AllDevices' }, spec: { containers } },
    `${number}.json`,
  );
}

const test = suite('a fleet', { needs: ['nats'], ...LONG });

test(`a change reaches ${DEVICES} devices`, async (context) => {
  console.log(
    `\n${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}, load ${loadavg()[0]}`,
  );
  const [port] = await freePorts(1);
  const server = await startNats(context, { args: ['--http_port', String(port)] });
  const fleet = connectFleet(FLEET, { nats: server.url });
  context.defer(() => fleet.close());
  const first = await fleet.fleetApply({
    fleet: FLEET,
    files: range(APPLICATIONS).map((n) => application(n, 0)),
  });
  assert.ok(first.ok);
  const emptyMb = residentMb(server.pid);

  /** By image, when each device started it. */
  const started = new Map<string | undefined, number[]>();
  const folder = tempDir(context);
  const runtimes = range(DEVICES).map(() => new FakeRuntime());
  for (const [index, runtime] of runtimes.entries()) {
    runtime.observe(({ type, workload: { spec } }) => {
      if (type === 'started')
        started.set(spec.image, [...(started.get(spec.image) ?? []), performance.now()]);
    });
    const name = `device-${index}`;
    const agent = await assembleAgent({
      name,
      runtime,
      stateDir: join(folder, name),
      nats: server.url,
      fleet: FLEET,
    });
    context.defer(() => agent.stop());
  }
  await until(async () => (await fleet.fleetStatus({ fleet: FLEET })).devices.length === DEVICES, slowly);
  await untilFleetFollows(fleet, FLEET, first, slowly.timeoutMs);
  show(
    "NATS's memory for each device",
    `${((1024 * (residentMb(server.pid) - emptyMb)) / DEVICES).toFixed(0)} kB`,
  );

  /** What `work` costs, for each device and divided by `times`. */
  async function load(times: number, work: () => Promise<unknown>): Promise<string> {
    const read = async () => {
      const { in_msgs, in_bytes, out_bytes } = await monitored(port, 'varz');
      return [in_msgs, in_bytes / 1000, out_bytes / 1000, cpuMs(server.pid), cpuMs(process.pid)];
    };
    const before = await read();
    await work();
    const [messages, up, down, nats, own] = (await read()).map((total, index) =>
      ((total - before[index]) / DEVICES / times).toFixed(2),
    );
    return `${messages} requests, ${up} kB up, ${down} kB down; CPU: ${nats} ms in NATS, ${own} ms on the device`;
  }

  show('An idle minute, for each device', await load(1, () => sleep(IDLE_MS)));

  const [firsts, lasts]: number[][] = [[], []];
  let last = first;
  const changes = await load(CHANGES, async () => {
    for (const release of range(CHANGES)) {
      const began = performance.now();
      last = await fleet.fleetApply({ fleet: FLEET, files: [application(1, release)] });
      const times = () => [...started].find(([image]) => image?.includes(`app1:${release}`))?.[1] ?? [];
      await until(() => times().length === DEVICES, { ...slowly, intervalMs: 50 });
      firsts.push(times()[0] - began);
      lasts.push(times()[DEVICES - 1] - began);
      // For the reports, which are part of the cost.
      await sleep(2500);
    }
  });
  await untilFleetFollows(fleet, FLEET, last, slowly.timeoutMs);
  for (const runtime of runtimes) {
    const images = runtime.running().map(({ spec }) => /app\d+:\d+/.exec(spec.image ?? '')?.[0]);
    assert.equal(
      images.sort(),
      range(APPLICATIONS).map((n) => `app${n}:${n === 1 ? CHANGES : 0}`),
    );
  }
  const seconds = (times: number[]) => `${times.map((ms) => (ms / 1000).toFixed(2)).join(', ')} s`;
  show('From apply until the first device runs it', seconds(firsts));
  show('From apply until the last device runs it', seconds(lasts));
  show('A change, for each device', changes);

  async function timeStatus(count: number): Promise<void> {
    const began = performance.now();
    assert.is((await fleet.fleetStatus({ fleet: FLEET })).devices.length, count);
    show(`The status of ${count} devices`, seconds([performance.now() - began]));
  }
  await timeStatus(DEVICES);
  const { devices } = linksTo(context, server.url).fleet(FLEET);
  const { item: report } = await devices.get('device-0');
  assert.ok(report);
  for (let index = DEVICES; index < LARGE_FLEET; index++)
    await devices.put(`device-${index}`, { ...report, name: `device-${index}` });
  await timeStatus(Math.max(DEVICES, LARGE_FLEET));
});

test.run();
