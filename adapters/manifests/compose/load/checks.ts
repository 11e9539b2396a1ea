/** What Compose refuses in a project whose every key is well formed. Only active services count. */
import { hint, quote } from '../../../shared/suggest.ts';
import type { Path } from '../../tree.ts';
import { fieldsOf, type Item, itemAt, listOf, shown, textOf } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { servicesIn, USES } from './references.ts';

type Complain = (item: Item, message: string) => void;

/** A key, and its twin under `deploy.resources`. */
const TWINS = [
  ['cpus', 'limits', 'cpus'],
  ['mem_limit', 'limits', 'memory'],
  ['pids_limit', 'limits', 'pids'],
  ['mem_reservation', 'reservations', 'memory'],
] as const;

export function checkProject(root: Item, active: Item, loading: ProjectLoading): void {
  const complain: Complain = ({ at }, message) => loading.report('error', at, message);
  const suggest = (name: string, section: string): string => {
    const names = [...fieldsOf(root, section).keys()];
    loading.spend(root.at, names.length * 10);
    return hint(name, names);
  };
  const services = fieldsOf(active);
  const containers = new Map<string, string>();

  for (const [name, service] of services) {
    checkImage(service, complain);
    checkAmounts(service, complain);
    checkRest(service, complain);
    for (const [section, usesOf] of Object.entries(USES)) {
      for (const use of usesOf(service)) {
        if (itemAt(root, section, use.name)) continue;
        const advice =
          section === 'volumes' && use.name.includes('/')
            ? '; a path starts with "./"'
            : suggest(use.name, section);
        complain(
          use.item,
          `${shown(use.item.at, use.name)} is not declared under the project's "${section}"${advice}`,
        );
      }
    }

    const needed = servicesIn([
      itemAt(service, 'network_mode'),
      ...fieldsOf(service, 'build', 'additional_contexts').values(),
    ]);
    for (const { name: other, item } of [...dependenciesOf(service), ...needed]) {
      if (services.has(other)) continue;
      if (!itemAt(root, 'services', other))
        complain(item, `there is no service ${shown(item.at, other)}${suggest(other, 'services')}`);
      else if (itemAt(item, 'required')?.value !== false)
        complain(item, `the service ${shown(item.at, other)} is needed, but none of its profiles is active`);
    }

    const container = itemAt(service, 'container_name');
    const holder = containers.get(textOf(container));
    if (container && holder) complain(container, `the service ${quote(holder)} has this name too`);
    else if (container) containers.set(textOf(container), name);
  }
  checkOrder(services, complain);
}

const dependenciesOf = (service: Item | undefined): { name: string; item: Item }[] =>
  [...fieldsOf(service, 'depends_on')].map(([name, item]) => ({ name, item }));

function checkImage(service: Item, complain: Complain): void {
  if (!['image', 'build', 'provider'].some((key) => itemAt(service, key)))
    complain(service, 'a service needs an "image" or a "build"');
  const inline = itemAt(service, 'build', 'dockerfile_inline');
  if (inline && itemAt(service, 'build', 'dockerfile'))
    complain(inline, 'give this or "dockerfile", not both');
  const [platform, built] = [itemAt(service, 'platform'), listOf(service, 'build', 'platforms')];
  if (platform && built.length > 0 && !built.some(({ value }) => value === platform.value))
    complain(platform, 'this must be among "build.platforms"');
}

function checkAmounts(service: Item, complain: Complain): void {
  const differs = (key: string, twin: Path): void => {
    const own = itemAt(service, key);
    if (own && itemAt(service, ...twin.slice(0, -1)) && own.value !== itemAt(service, ...twin)?.value)
      complain(own, `"${twin.join('.')}" must say the same as this; give only that`);
  };
  for (const [key, ...twin] of TWINS) differs(key, ['deploy', 'resources', ...twin]);
  differs('scale', ['deploy', 'replicas']);
  const copies = itemAt(service, 'scale') ?? itemAt(service, 'deploy', 'replicas');
  if (copies && Number(copies.value) > 1 && itemAt(service, 'container_name'))
    complain(copies, 'several containers cannot share one "container_name"');
}

function checkRest(service: Item, complain: Complain): void {
  const mode = itemAt(service, 'network_mode');
  if (mode && itemAt(service, 'networks')) complain(mode, 'give this or "networks", not both');
  const [kind] = listOf(service, 'healthcheck', 'test');
  if (kind && !['CMD', 'CMD-SHELL', 'NONE'].includes(textOf(kind)))
    complain(kind, 'the list must start with CMD, CMD-SHELL or NONE');

  const targets = new Set<string>();
  for (const mount of [...listOf(service, 'tmpfs'), ...listOf(service, 'volumes')]) {
    const target = textOf(mount, 'target') || textOf(mount).split(':', 1).join();
    if (targets.has(target)) complain(mount, 'something else is mounted at this path');
    targets.add(target);
  }
  for (const rule of listOf(service, 'develop', 'watch'))
    if (textOf(rule, 'action').startsWith('sync') && !itemAt(rule, 'target'))
      complain(rule, 'this needs "target"');
}

/** A walk with its own stack, since a chain of services can be longer than the call stack. */
function checkOrder(services: ReadonlyMap<string, Item>, complain: Complain): void {
  const states = new Map<string, 'open' | 'done'>();
  const trail: { name: string; left: { name: string; item: Item }[] }[] = [];
  const enter = (name: string): void => {
    if (states.has(name)) return;
    states.set(name, 'open');
    trail.push({ name, left: dependenciesOf(services.get(name)) });
  };
  for (const start of services.keys()) {
    enter(start);
    for (let top = trail.at(-1); top; top = trail.at(-1)) {
      const next = top.left.pop();
      if (!next) {
        states.set(top.name, 'done');
        trail.pop();
      } else if (states.get(next.name) === 'open') {
        const circle = trail.slice(trail.findIndex(({ name }) => name === next.name)).map(({ name }) => name);
        return complain(
          next.item,
          `services depend on each other in a circle: ${quote([...circle, next.name].join(' > '))}`,
        );
      } else enter(next.name);
    }
  }
}
