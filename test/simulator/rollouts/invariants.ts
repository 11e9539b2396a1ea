import type { DesiredState, FleetEntry } from '../../../machines/fleet/records.ts';
import { type Invariant, unless } from '../invariants/invariant.ts';
import { FINAL } from './operator.ts';
import { labelsOf, SOAK_MS, STAGED } from './scenario.ts';

/** Goes by the engines, and by what NATS holds of who was let into a stage. */
export const stagesHold: Invariant = ({ world, devices: [, ...devices] }) => {
  const shape = world.scenario.rollouts;
  if (!shape) return {};
  const { buckets } = world.fleet;
  const releases = new Map<string, { variant: number; crashes: boolean; side?: string }>();
  /** By variant. */
  const settled = new Set<number>();
  const admitted = new Map<number, Set<string>>();
  const startedAt = new Map<string, number>();
  let state: DesiredState | undefined;

  function releaseOf({ file }: FleetEntry) {
    if (!releases.has(file)) {
      const { scheduling, spec } = JSON.parse(atob(JSON.parse(buckets.files.get(`file/${file}`)!.json)));
      const [variant, crashes] = ['RELEASE', 'CRASHES'].map((wanted) =>
        spec.containers[0].env.find(({ name }) => name === wanted),
      );
      releases.set(file, {
        variant: Number(variant.value),
        crashes: crashes !== undefined,
        side: scheduling?.selectors.side,
      });
    }
    return releases.get(file)!;
  }
  const isMeant = (entry: FleetEntry, device: string) =>
    (releaseOf(entry).side ?? labelsOf(device).side) === labelsOf(device).side;
  const runs = (device: (typeof devices)[number]) =>
    device
      .workloads()
      .filter(({ alive }) => alive)
      .map(({ spec }) => Number(spec.env.RELEASE));

  function allowed(stages: number): number {
    if (stages === 0) return typeof shape!.canary === 'number' ? shape!.canary : 1;
    return typeof shape!.batch === 'number'
      ? shape!.batch
      : Math.max(1, Math.floor((devices.length * parseInt(shape!.batch)) / 100));
  }

  world.on('landed', ({ name }) => {
    const stored = name === 'nats.desired.swap' && buckets.desired.get('state');
    if (!stored) return;
    const before = state?.rollouts[0];
    state = JSON.parse(JSON.parse(stored.json).text) as DesiredState;
    for (const entry of state.entries) {
      settled.add(releaseOf(entry).variant);
      if (releaseOf(entry).crashes)
        world.violate(
          'a version that crashes is never what the whole fleet wants',
          `revision ${entry.revision} is`,
        );
    }
    const [rollout] = state.rollouts;
    if (!rollout) return;
    const { variant } = releaseOf(rollout.candidate);
    admitted.set(variant, new Set([...(admitted.get(variant) ?? []), ...rollout.trying]));
    if (rollout.trying.length > allowed(rollout.stages))
      world.violate(
        'no more devices run an unproven version than the stage allows',
        `stage ${rollout.stages + 1} has ${rollout.trying.join()}`,
      );
    for (const device of rollout.passed.filter(
      (each) => !before?.passed.includes(each) && isMeant(rollout.candidate, each),
    ))
      if (!(world.clock.elapsed - (startedAt.get(`${device} ${variant}`) ?? Infinity) >= SOAK_MS))
        world.violate(
          'a device passes only after it has run the version for the soak',
          `${device} passed with ${variant}`,
        );
  });

  for (const device of devices) {
    device.engine.observe(({ type, workload }) => {
      if (type !== 'started') return;
      const variant = Number(workload.spec.env.RELEASE);
      const key = `${device.name} ${variant}`;
      if (!startedAt.has(key)) startedAt.set(key, world.clock.elapsed);
      if (!settled.has(variant) && !admitted.get(variant)?.has(device.name))
        world.violate(
          'no more devices run an unproven version than the stage allows',
          `${device.name} started ${variant}, and is in no stage`,
        );
    });
  }

  return {
    atRest() {
      const [entry] = state?.entries ?? [];
      const isOver = state?.rollouts.every((rollout) => rollout.state !== 'active');
      const wanted = (device: string) => (entry && isMeant(entry, device) ? [releaseOf(entry).variant] : []);
      const isPaused = state?.rollouts[0]?.state === 'paused';
      const astray = isPaused
        ? []
        : devices.filter((device) => runs(device).join() !== wanted(device.name).join());
      return (
        unless('a rollout comes to an end', STAGED, isOver ? [] : [JSON.stringify(state?.rollouts[0])]) ??
        unless(
          'each device comes to run the settled version',
          'astray',
          astray.map((device) => `${device.name} runs [${runs(device).join()}]`),
        )
      );
    },
    whenEmpty: () =>
      unless(
        'a good version reaches every device',
        'without it',
        devices.filter((device) => runs(device).join() !== String(FINAL.variant)).map(({ name }) => name),
      ) ??
      unless(
        'a rollout comes to an end',
        STAGED,
        state?.rollouts[0]?.state === 'completed' ? [] : [state?.rollouts[0]?.state],
      ),
  };
};
