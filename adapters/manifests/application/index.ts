import { membersOf } from '../../../machines/applications/placement.ts';
import type { ApplicationSpec, ContainerSpec, Scheduling } from '../../../machines/applications/spec.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { hint, quote } from '../../shared/suggest.ts';
import { conform, type Rewrite } from '../conform.ts';
import type { Report } from '../report.ts';
import { type Path, type Tree, textAt } from '../tree.ts';
import { readContainer } from './container.ts';
import { checkOrder, type FieldOf } from './order.ts';
import { portsIn } from './ports.ts';
import { rolloutPolicyOf } from './rollout.ts';
import { applicationSchema, type WrittenApplication, type WrittenContainer } from './schema.ts';
import { substitute } from './substitute.ts';
import { readWorkload, wordsOf } from './workload.ts';

const PORT_LIMIT = 2048;
const SCHEDULING_TYPES = ['AllDevices', 'NoDevices', 'Conditional'] as const;

export function readApplication(tree: Tree, device: Labels, report: Report): ApplicationSpec | undefined {
  const given = (field: string): string | undefined => textAt(tree, field)?.trim() || undefined;
  const variables = {
    SYNPSE_PROJECT_ID: given('projectId') ?? 'default',
    SYNPSE_NAMESPACE_ID: given('namespaceId') ?? 'default',
    ...device,
    SYNPSE_APPLICATION_ID: given('id') ?? given('name') ?? '',
  };
  if (textAt(tree, 'type') === 'systemd') {
    return report.error(
      ['type'],
      'systemd applications are not supported; run the program under "spec.execs"',
    );
  }
  const written = conform(tree, applicationSchema, report, substituting(variables, report));
  if (!written) return undefined;
  const published = written.spec.containers.flatMap(({ ports, networkMode }) =>
    networkMode === 'host' ? [] : ports,
  );
  if (published.reduce((sum, { count }) => sum + count, 0) > PORT_LIMIT) {
    return report.error(
      ['spec', 'containers'],
      'publish more than the limit of 2,048 ports; use "networkMode: host"',
    );
  }
  checkMembers(written.spec, report);
  const spec: ApplicationSpec = {
    kind: 'Application',
    name: written.name,
    description: written.description,
    scheduling: written.scheduling && readScheduling(written.scheduling, ['scheduling'], report),
    rollout: rolloutPolicyOf(written.rollout),
    containers: written.spec.containers.map((container, index) =>
      withNetworks(
        readContainer(container, ['spec', 'containers', index], variables, report),
        container,
        written,
      ),
    ),
    execs: written.spec.execs.map((exec, index) =>
      readWorkload(exec, ['spec', 'execs', index], variables, report),
    ),
    rollback: written.spec.rollback,
    configVersion: written.configVersion,
  };
  const fieldOf: FieldOf = (member, field) => {
    const list = spec.execs.some(({ name }) => name === member) ? 'execs' : 'containers';
    return ['spec', list, spec[list].findIndex(({ name }) => name === member), field];
  };
  checkOrder(membersOf(spec), fieldOf, report);
  for (const { name, job, schedule, restartPolicy } of spec.rollback ? membersOf(spec) : [])
    if (restartPolicy.name === 'no' && !job && !schedule)
      report.warn(
        fieldOf(name, 'restartPolicy'),
        'the trial does not wait for this to end; if it must succeed, write "job: true"',
      );
  return spec;
}

/** An application's name stands for its container only where it has just one on the network. */
function withNetworks(
  container: ContainerSpec,
  { networks: joined }: WrittenContainer,
  { name: application, spec }: WrittenApplication,
): ContainerSpec {
  const networks = [...new Set(joined)].sort().map((name) => {
    const isAlone = spec.containers.filter((each) => each.networks.includes(name)).length === 1;
    const aliases = [container.name, `${container.name}.${application}`, ...(isAlone ? [application] : [])];
    return { name, aliases: [...new Set(aliases)], shared: true };
  });
  return networks.length === 0 ? container : { ...container, options: { ...container.options, networks } };
}

function substituting(variables: Labels, report: Report): Rewrite {
  return (source, path) => {
    if (path[0] !== 'spec') return source;
    const { text, unset, error } = substitute(source, variables);
    if (error !== undefined) report.error(path, error);
    for (const name of unset) {
      const variable = path.at(-1) === 'password' ? 'a variable' : `the variable ${name}`;
      report.warn(path, `${variable} is not set on this device, so it is empty; write $$ for a literal $`);
    }
    return text;
  };
}

function checkMembers({ containers, execs }: WrittenApplication['spec'], report: Report): void {
  // A half-written file must not pass as an application that runs nothing.
  if (containers.length + execs.length === 0) report.error(['spec'], 'needs "containers" or "execs"');
  const fold = (name: string): string => name.toLowerCase();
  report.unique(['spec', 'containers'], containers, 'name', fold);
  report.unique(['spec', 'execs'], execs, 'name', fold);
  const containerNames = new Set(containers.map(({ name }) => fold(name)));
  execs.forEach(({ name, command }, index) => {
    const path = ['spec', 'execs', index];
    if (containerNames.has(fold(name)))
      report.error([...path, 'name'], `a container is named ${quote(name)} too`);
    if (!wordsOf(command)[0]) report.error([...path, 'command'], 'is required');
  });
  checkHostPorts(containers, report);
}

function checkHostPorts(containers: readonly WrittenContainer[], report: Report): void {
  const taken = new Set<string>();
  containers.forEach(({ ports, networkMode }, container) => {
    if (networkMode === 'host') return;
    ports.forEach((range, index) => {
      for (const { hostIp = '0.0.0.0', hostPort, protocol } of portsIn(range)) {
        const key = `${hostIp}:${hostPort}/${protocol}`;
        if (taken.has(key)) {
          const path = ['spec', 'containers', container, 'ports', index];
          return report.error(path, `host port ${hostPort}/${protocol} is published twice`);
        }
        taken.add(key);
      }
    });
  });
}

export function readScheduling(
  { type: written, selectors, devices }: NonNullable<WrittenApplication['scheduling']>,
  at: Path,
  report: Report,
): Scheduling | undefined {
  const path = [...at, 'type'];
  const selects = Object.keys(selectors).length + devices.length > 0;
  if (written === 'NoDevice') report.warn(path, 'read as "NoDevices"');
  const named = written === 'NoDevice' ? 'NoDevices' : (written ?? (selects ? 'Conditional' : 'NoDevices'));
  const type = SCHEDULING_TYPES.find((known) => known === named);
  if (!type) return report.error(path, `${quote(named)} is not valid here${hint(named, SCHEDULING_TYPES)}`);
  if (!selects && (type === 'Conditional' || written === undefined)) {
    report.warn(at, 'has no selectors and no devices, so it matches no device');
  }
  return { type, selectors, devices };
}
