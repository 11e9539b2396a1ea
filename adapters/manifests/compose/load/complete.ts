/** Adds to a settled project what Compose implies, and takes out what is switched off or unused. */
import { withEnvironment } from './environment.ts';
import {
  fieldsOf,
  type Item,
  itemAt,
  listOf,
  mapAt,
  mapFields,
  textOf,
  withDefaults,
  withFields,
} from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { impliedBy, USES } from './references.ts';
import { startedFirst } from './service.ts';
import type { ProjectSetting } from './setting.ts';

/** The services that the profiles leave in, each complete. */
export function activeServices(
  root: Item,
  chosen: readonly string[] | undefined,
  { scope }: ProjectSetting,
  loading: ProjectLoading,
): Item {
  let active: ReadonlySet<string> | undefined;
  const isActive = (profile: Item): boolean => {
    // With none chosen, the profile with the empty name is active.
    active ??= new Set(
      chosen?.length
        ? chosen
        : (scope.variable('COMPOSE_PROFILES') ?? '').split(',').map((name) => name.trim()),
    );
    return active.has('*') || active.has(textOf(profile));
  };
  return mapFields(itemAt(root, 'services') ?? mapAt(root.at, {}), (service) => {
    const profiles = listOf(service, 'profiles');
    if (profiles.length > 0 && !profiles.some(isActive)) return undefined;
    return loading.attempt(() => withEnvironment(withImplied(service), scope.variable, loading)) ?? service;
  });
}

function withImplied(service: Item): Item {
  const { at } = service;
  const dependencies = new Map(fieldsOf(service, 'depends_on'));
  for (const { name, item, restart } of impliedBy(service))
    if (!dependencies.has(name)) dependencies.set(name, startedFirst(item, restart));
  const [deploy, scale] = [itemAt(service, 'deploy'), itemAt(service, 'scale')];
  const apart = itemAt(service, 'network_mode') ?? itemAt(service, 'provider');
  return withFields(service, {
    depends_on:
      dependencies.size > 0
        ? { at: itemAt(service, 'depends_on')?.at ?? at, value: dependencies }
        : undefined,
    networks:
      itemAt(service, 'networks') ?? (apart ? undefined : mapAt(at, { default: { at, value: null } })),
    deploy: deploy && withDefaults(deploy, { replicas: scale }),
  });
}

export function withDefaultNetwork(root: Item): Item {
  const networks = itemAt(root, 'networks') ?? mapAt(root.at, {});
  return withFields(root, { networks: withDefaults(networks, { default: mapAt(root.at, {}) }) });
}

/** The finished project: of what it declares, only what `services` use, under its name on the engine. */
export function withUsed(
  root: Item,
  services: Item,
  { name }: ProjectSetting,
  loading: ProjectLoading,
): Item {
  const sections = Object.entries(USES).map(([section, usesOf]): [string, Item | undefined] => {
    const used = new Set([...fieldsOf(services).values()].flatMap(usesOf).map((use) => use.name));
    const declared = itemAt(root, section);
    if (!declared || used.size === 0) return [section, undefined];
    const left = mapFields(declared, (resource, key) => {
      if (!used.has(key)) return undefined;
      if (section === 'models') return resource;
      const variable = itemAt(resource, 'environment');
      const content = variable?.at.scope.variable(textOf(variable));
      loading.spend(resource.at, 1, name.length + (content?.length ?? 0));
      return withDefaults(resource, { name: itemAt(resource, 'external') ? key : `${name}_${key}`, content });
    });
    return [section, left];
  });
  const named = { at: (itemAt(root, 'name') ?? root).at, value: name };
  return withFields(root, { name: named, version: undefined, services, ...Object.fromEntries(sections) });
}
