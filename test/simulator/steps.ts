import type { Device } from './device.ts';
import type { Cast } from './invariants/invariant.ts';
import { operate } from './rollouts/operator.ts';
import type { Step } from './scenario.ts';

function beginOutage(
  { world }: Cast,
  { engine, files, network }: Device,
  { of, ms }: Extract<Step, { do: 'outage' }>,
): () => void {
  if (of === 'engine') return engine.outage();
  if (of === 'network') {
    network.cutUntil = Math.max(network.cutUntil, world.clock.elapsed + ms);
    return () => world.scenario.rollouts && world.fleet.exchange.reconnectAll();
  }
  const [part, flag] = {
    nats: [world.nats, 'outage'],
    registry: [engine, 'registryDown'],
    disk: [files, 'full'],
    events: [engine, 'silent'],
  }[of] as [any, string];
  part[flag] = true;
  return () => {
    part[flag] = false;
    if (of === 'nats') world.fleet.wakeAll();
  };
}

function strikeAgent(
  { world, workloads, devices }: Cast,
  device: Device,
  step: Extract<Step, { afterCalls: number }>,
): void {
  const life = device.agent?.life;
  const burn = () => {
    if (!world.stormy || !life || life.dead) return;
    if (step.do === 'freeze' || step.do === 'freezeOwner') {
      world.note(device.name, `is frozen for ${step.ms} ms`);
      return life.freeze(step.ms);
    }
    device.crash();
    if (step.do === 'loseOwner' && devices.filter(({ lost }) => !lost).length > 1)
      return void (device.lost = true);
    if (step.do === 'reboot') {
      device.reboots++;
      for (const workload of device.workloads()) workloads.harm(workload, 255);
    }
    world.after(step.ms, () => device.boot());
  };
  if (step.afterCalls === 0) burn();
  else if (life) life.fuse = { calls: step.afterCalls, burn };
}

export function describeStep({ afterMs: _, agent: __, do: verb, ...rest }: Step): string {
  return [verb, ...Object.entries(rest).map(([key, value]) => `${key}=${JSON.stringify(value)}`)].join(' ');
}

function deviceFor({ world, devices }: Cast, step: Step): Device {
  const { drops = [], tasks = [] } = world.scenario.pipeline ?? {};
  const names = [...tasks.map(({ name }) => name), ...drops];
  const owner = 'task' in step && world.ownerOf(names[step.task % names.length] ?? '');
  return devices.find(({ name }) => name === owner) ?? (devices[step.agent] as Device);
}

/** Begins a step. What the user asks for goes on beside the steps that follow. */
export function take(cast: Cast, step: Step): unknown {
  const { world, user, workloads, devices } = cast;
  const device = deviceFor(cast, step);
  world.note('step', `${describeStep(step)}${devices.length > 1 ? ` on ${device.name}` : ''}`);
  const alive = device.workloads().filter((workload) => workload.alive);
  const victim = 'which' in step ? alive[step.which % alive.length] : undefined;
  switch (step.do) {
    case 'release':
    case 'steer':
      return operate(cast, step);
    case 'declare':
      return user.declare(device, step.name, step.variant);
    case 'delete':
      return user.delete(device, step.name);
    case 'stop':
    case 'start':
    case 'restart':
      return user.operate(device, step.do, step.name);
    case 'secret':
      return user.setSecret(device, step.value);
    case 'push': {
      const { key, second = 0 } = step;
      const traits = key && { keys: { k: key }, time: new Date(second * 1000).toISOString() };
      return user.push(device, step.to, step.text, traits || {});
    }
    case 'send':
      return user.send(step.to, step.text);
    case 'retry':
      return user.retry(device);
    case 'discard':
      return user.discard(device);
    case 'sweep':
      return device.sweep();
    case 'kill':
      return victim && workloads.harm(victim, victim.labels['troupe.task'] ? 137 : step.which % 2);
    case 'destroy':
      if (victim) workloads.harm(victim, 137);
      return [device.engine, device.host].map((runtime) => runtime.destroy(victim?.id ?? ''));
    case 'pause':
      return victim?.labels['troupe.application'] && victim.pause();
    case 'sicken':
      return victim && (victim.unhealthy = 'it is sick');
    case 'outage':
      return world.after(step.ms, beginOutage(cast, device, step));
    case 'stepClock':
      return (world.skewMs += step.ms);
    case 'crash':
    case 'reboot':
    case 'freeze':
    case 'killOwner':
    case 'freezeOwner':
    case 'loseOwner':
      return strikeAgent(cast, device, step);
  }
}
