import type { Device } from '../device.ts';
import { isChecked, isStack, membersOf, rollsBack } from '../manifests.ts';
import { APPLIED, WATCHED } from '../scenario.ts';
import type { Invariant } from './invariant.ts';

const APPLICATION = 'troupe.application';
const CONTAINER = 'troupe.container';

export const oneVersion: Invariant = ({ world, devices }) => {
  for (const device of devices) {
    for (const runtime of [device.engine, device.host]) {
      runtime.observe(({ type, workload }) => {
        const name = workload.labels[APPLICATION];
        if (type !== 'started' || name === undefined) return;
        const rival = device.workloads({ [APPLICATION]: name }).find(({ id, alive, labels, spec }) => {
          const members = [labels[CONTAINER], workload.labels[CONTAINER]];
          // A sibling that already had the new secret belongs to both versions.
          const isAlike = members[0] !== members[1] && spec.env.TOKEN === workload.spec.env.TOKEN;
          // The store is the same in each version that has it.
          if (members.includes('store'))
            return (
              alive &&
              id !== workload.id &&
              (members[0] === members[1] || !isStack(Number(spec.env.VARIANT ?? workload.spec.env.VARIANT)))
            );
          return (
            alive &&
            ((labels['troupe.version'] !== workload.labels['troupe.version'] && !isAlike) ||
              spec.env.VARIANT !== workload.spec.env.VARIANT)
          );
        });
        if (rival)
          world.violate('two versions never run at once', `${workload.name} started beside ${rival.name}`);
      });
    }
  }
  return {};
};

export const jobsComeFirst: Invariant = ({ world, devices }) => {
  const migrated = new Set<string>();
  for (const { engine } of devices) {
    engine.observe(({ type, workload: { name, labels, spec, details } }) => {
      const version = `${labels[APPLICATION]} ${labels['troupe.version']}`;
      if (type === 'exited' && labels[CONTAINER] === 'migrate' && details.exitCode === 0)
        migrated.add(version);
      if (
        type === 'started' &&
        labels[CONTAINER] === 'main' &&
        isStack(Number(spec.env.VARIANT)) &&
        !migrated.has(version)
      )
        world.violate('what needs a job starts after it has succeeded', `${name} started too early`);
    });
  }
  return {};
};

/** Goes by what the agent has told its user: that it has updated, rolled back or stopped an application. */
export const onlyTheLatestStarts: Invariant = ({ world, devices, user }) => {
  const superseded = new Map<string, string | undefined>();
  world.on('died', () => superseded.clear());
  world.on('reported', ({ type, message, application = '' }) => {
    if (type === 'application.updated' || type === 'application.rolled-back')
      superseded.set(application, /from version (\w+)/.exec(message)?.[1]);
  });
  world.on('called', ({ name, subject }) => {
    if (!name.endsWith('.start')) return;
    const labels = devices[0]?.workloads().find((workload) => workload.name === subject)?.labels ?? {};
    const application = labels[APPLICATION];
    if (application === undefined) return;
    // After a deletion an old version may come back with no word of an update.
    const isSuperseded =
      !user.everDeleted.has(application) && superseded.get(application) === labels['troupe.version'];
    if (isSuperseded || user.isSurelyStopped(application))
      world.violate(
        'only the latest version is started',
        `${subject} was started after it was ${isSuperseded ? 'superseded' : 'stopped'}`,
      );
  });
  return {};
};

export const applicationsConverge: Invariant = ({ world, devices, user }) => {
  const [device] = devices as [Device];
  const rolledBack = new Set<string | undefined>();
  world.on(
    'reported',
    ({ type, application }) => type === 'application.rolled-back' && rolledBack.add(application),
  );

  function flawOf(name: string): string | undefined {
    // A job that is done may be gone.
    const workloads = device
      .workloads({ [APPLICATION]: name })
      .filter(({ labels, state }) => labels[CONTAINER] !== 'migrate' || state !== 'exited');
    const wanted = user.stopped.has(name) ? undefined : user.variants.get(name);
    const fellBack = wanted !== undefined && rollsBack(wanted) && rolledBack.has(name);
    const variant = fellBack
      ? Number(workloads.map(({ spec }) => spec.env.VARIANT).find(Boolean) ?? wanted)
      : wanted;
    const line = (member: unknown, its: unknown, token: unknown, state: string) =>
      member === 'store'
        ? `store ${state}`
        : `${String(member)} of variant ${String(its)} with ${fellBack ? 'a secret' : String(token)} ${state}`;
    const members =
      variant === undefined
        ? []
        : Object.values(membersOf(variant))
            .flat()
            .filter((member) => member !== 'migrate');
    const expected = members
      .map((member) => line(member, variant, user.secret, 'running'))
      .sort()
      .join(', ');
    const found = workloads
      .map(({ labels, spec: { env }, state, unhealthy }) =>
        line(
          labels['troupe.container'] ?? labels['troupe.exec'],
          env.VARIANT,
          env.TOKEN,
          unhealthy && (labels[CONTAINER] === 'store' || isChecked(Number(env.VARIANT))) ? 'sick' : state,
        ),
      )
      .sort()
      .join(', ');
    return found === expected ? undefined : `${name} should have [${expected}], and has [${found}]`;
  }

  return {
    atRest() {
      const detail = flawOf(APPLIED) ?? flawOf(WATCHED);
      return detail === undefined
        ? undefined
        : { invariant: 'what was declared runs once the faults end', detail };
    },
  };
};
