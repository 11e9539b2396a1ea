/** Turns a project's services into containers, with Compose's own names and defaults. */
import { dirname } from 'node:path';
import type {
  ApplicationSpec,
  ContainerSpec,
  Dependency,
  EnvVariable,
} from '../../../machines/applications/spec.ts';
import { own } from '../../../machines/kit/own.ts';
import { byName } from '../../../machines/kit/sorting.ts';
import { COMPOSE_LABEL, replicaName } from '../../../machines/workloads/workload.ts';
import { checkLabels } from '../application/container.ts';
import { readScheduling } from '../application/index.ts';
import { checkOrder, type FieldOf } from '../application/order.ts';
import { rolloutPolicyOf } from '../application/rollout.ts';
import { scheduleOf } from '../application/workload.ts';
import { stated } from '../fields.ts';
import type { Report } from '../report.ts';
import { EXTENSION, projectSettings, serviceSettings, settingsOf } from './extension.ts';
import { refuseUnhonoured } from './honoured.ts';
import { imageOf } from './image.ts';
import { healthOf, restartPolicyOf } from './life.ts';
import type { ComposeProject, ComposeService } from './model.ts';
import { networkingOf } from './networks.ts';
import { optionsOf } from './options.ts';
import type { ServiceAtHand } from './service.ts';
import { storageOf } from './storage.ts';

const MOST_CONTAINERS = 500;
const CONDITIONS = {
  service_started: 'started',
  service_healthy: 'healthy',
  service_completed_successfully: 'completed',
} as const;

const replicasOf = (service: ComposeService | undefined): number =>
  service ? (service.scale ?? service.deploy?.replicas ?? 1) : 0;
const numbersUpTo = (count: number): number[] => Array.from({ length: count }, (_, index) => index + 1);

function dependenciesOf({ project, service }: ServiceAtHand): Dependency[] {
  return Object.entries(service.depends_on ?? {})
    .flatMap(([other, { condition, required, restart }]) =>
      numbersUpTo(replicasOf(own(project.services, other))).map(
        (number): Dependency => ({
          name: replicaName(other, number),
          condition: CONDITIONS[condition],
          ...(restart && { restart }),
          ...(!required && { optional: true }),
        }),
      ),
    )
    .sort(byName);
}

function containersOf(at: ServiceAtHand): ContainerSpec[] {
  const { project, name, service, path, report } = at;
  const settings = settingsOf(service, serviceSettings, path, report);
  const isAwaited = Object.values(project.services).some(
    ({ depends_on = {} }) => own(depends_on, name)?.condition === 'service_completed_successfully',
  );
  const env: EnvVariable[] = [
    ...Object.entries(service.environment ?? {}).flatMap(([key, value]) =>
      value === null || Object.hasOwn(settings.secrets, key) ? [] : { name: key, value },
    ),
    ...Object.entries(settings.secrets).map(([key, fromSecret]) => ({ name: key, fromSecret })),
  ];
  checkLabels(service.labels, [...path, 'labels'], report);
  if ((service.deploy?.mode ?? 'replicated') !== 'replicated')
    report.error([...path, 'deploy', 'mode'], 'Troupe honours only "replicated"');
  const { files, secrets, ...mounts } = storageOf(at);
  const { networks, ...mode } = networkingOf(at);
  const unset = Object.keys(service.environment ?? {}).filter(
    (key) => !env.some(({ name: given }) => given === key),
  );
  const options = { ...optionsOf(at), ...stated({ ...mounts, unset }) };
  const common = {
    ...imageOf(at),
    ...healthOf(service),
    ...mode,
    args: service.command ?? [],
    entrypoint: service.entrypoint,
    env: env.sort(byName),
    files,
    secrets,
    restartPolicy: restartPolicyOf(at),
    stopGraceMs: service.stop_grace_period ?? 10_000,
    ...stated({
      dependsOn: dependenciesOf(at),
      job: settings.job || isAwaited || undefined,
      schedule: scheduleOf(settings.schedule),
      auth: settings.auth,
      pullTimeoutMs: settings.imagePullTimeout,
    }),
  };
  const [main = ''] = report.beside.project?.files ?? [];
  return numbersUpTo(replicasOf(service)).map((number) => {
    const containerName = service.container_name ?? `${project.name}-${name}-${number}`;
    const joined = networks.map((each) => ({
      ...each,
      aliases: [...new Set([name, containerName, ...each.aliases])],
    }));
    const labels = {
      ...service.labels,
      [COMPOSE_LABEL.project]: project.name,
      [COMPOSE_LABEL.service]: name,
      [COMPOSE_LABEL.number]: String(number),
      [COMPOSE_LABEL.oneOff]: 'False',
      // Compose sees only containers that have one.
      [COMPOSE_LABEL.hash]: 'troupe',
      [`${COMPOSE_LABEL.project}.working_dir`]: dirname(main),
      [`${COMPOSE_LABEL.project}.config_files`]: main,
    };
    return {
      ...common,
      name: replicaName(name, number),
      labels,
      options: { ...options, containerName, ...stated({ networks: joined }) },
    };
  });
}

export function applicationOf(project: ComposeProject, report: Report): ApplicationSpec | undefined {
  refuseUnhonoured(project, report);
  const { scheduling, rollout, ...settings } = settingsOf(project, projectSettings, [], report);
  // A service may run the image that another builds.
  const services = Object.entries(project.services).sort(
    ([a, one], [b, other]) => Number(!one.build) - Number(!other.build) || (a < b ? -1 : 1),
  );
  const count = services.reduce((sum, [, service]) => sum + replicasOf(service), 0);
  if (count === 0)
    return report.error(['services'], 'there is no service to run; one with "profiles" needs --profile');
  if (count > MOST_CONTAINERS)
    return report.error(['services'], `a project has at most ${MOST_CONTAINERS} containers`);
  const containers = services.flatMap(([name, service]) =>
    containersOf({ project, name, service, path: ['services', name], report }),
  );

  const serviceOf = new Map<string, string>();
  for (const { name, labels } of containers) {
    const service = labels?.[COMPOSE_LABEL.service] ?? '';
    if (serviceOf.has(name))
      report.error(
        ['services', service],
        `a replica and a service are both called ${name}; rename the service`,
      );
    serviceOf.set(name, service);
  }
  const FIELDS = { dependsOn: ['depends_on'], restartPolicy: ['restart'], schedule: [EXTENSION, 'schedule'] };
  const fieldOf: FieldOf = (member, field) => ['services', serviceOf.get(member) ?? '', ...FIELDS[field]];
  checkOrder(containers, fieldOf, report);
  return {
    kind: 'Application',
    name: project.name,
    compose: true,
    ...settings,
    scheduling: scheduling && readScheduling(scheduling, [EXTENSION, 'scheduling'], report),
    rollout: rolloutPolicyOf(rollout),
    containers,
    execs: [],
  };
}
