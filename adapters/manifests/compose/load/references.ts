/** What a service refers to by name: other services, and what the project declares. */
import { fieldsOf, type Item, itemAt, listOf, textOf } from './item.ts';

export interface NameUse {
  readonly name: string;
  readonly item: Item;
}

const keysOf = (service: Item, key: string): NameUse[] =>
  [...fieldsOf(service, key)].map(([name, item]) => ({ name, item }));

const sourcesOf = (items: readonly Item[]): NameUse[] =>
  items.map((item) => ({ name: textOf(item, 'source'), item: itemAt(item, 'source') ?? item }));

/** By the section that declares them. */
export const USES: Readonly<Record<string, (service: Item) => NameUse[]>> = {
  networks: (service) => keysOf(service, 'networks'),
  models: (service) => keysOf(service, 'models'),
  volumes: (service) =>
    sourcesOf(
      listOf(service, 'volumes').filter(
        (mount) => textOf(mount, 'type') === 'volume' && itemAt(mount, 'source'),
      ),
    ),
  secrets: (service) => sourcesOf([...listOf(service, 'secrets'), ...listOf(service, 'build', 'secrets')]),
  configs: (service) => sourcesOf(listOf(service, 'configs')),
};

/** Those of the items that read `service:NAME`. */
export function servicesIn(items: Iterable<Item | undefined>): NameUse[] {
  return [...items].flatMap((item) =>
    item && textOf(item).startsWith('service:')
      ? [{ name: textOf(item).slice('service:'.length), item }]
      : [],
  );
}

/** The services that this one depends on without saying so. */
export function impliedBy(service: Item): (NameUse & { readonly restart?: true })[] {
  const beforeColon = (item: Item): NameUse => ({ name: textOf(item).split(':', 1).join(), item });
  const shared = servicesIn(['network_mode', 'ipc', 'pid', 'uts'].map((key) => itemAt(service, key)));
  const lenders = listOf(service, 'volumes_from').filter((item) => !textOf(item).startsWith('container:'));
  return [
    ...[...listOf(service, 'links').map(beforeColon), ...shared].map((use) => ({
      ...use,
      restart: true as const,
    })),
    ...lenders.map(beforeColon),
  ];
}
