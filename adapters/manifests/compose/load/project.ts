/** The top level of a Compose file, and what it declares beside services. */
import { fieldsOf, type Item, isMap, isText, itemAt, mapAt, refuse, textOf, withFields } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { service } from './service.ts';
import { anything, type ItemShape } from './shape.ts';
import {
  all,
  flag,
  integer,
  kept,
  labels,
  list,
  mapOf,
  oneOrMore,
  options,
  orNull,
  path,
  record,
  text,
  texts,
} from './values.ts';

/** The old `external: {name: N}`. */
function longExternal(item: Item): Item {
  const external = itemAt(item, 'external');
  if (!isMap(external?.value)) return item;
  const [inner, outer] = [itemAt(external, 'name'), itemAt(item, 'name')];
  if (inner && outer && inner.value !== outer.value)
    refuse(inner.at, 'this differs from "name"; give only that');
  return withFields(item, { external: { at: external.at, value: true }, name: outer ?? inner });
}

const declared = (fields: Readonly<Record<string, ItemShape>>, more?: Partial<ItemShape>): ItemShape =>
  record({ name: text, external: flag, labels, ...fields }, { long: longExternal, ...more });

const driven = { driver: text, driver_opts: options };

const pools = list(record({ ...all(text, 'subnet ip_range gateway'), aux_addresses: mapOf(text) }), {
  mergedBy: 'subnet',
});

const network = declared({
  ...driven,
  ...all(flag, 'internal attachable'),
  ...all(kept(flag), 'enable_ipv4 enable_ipv6'),
  ipam: record({ driver: text, config: pools, options: mapOf(text) }),
});

function finishVolume(item: Item, loading: ProjectLoading): Item {
  if (itemAt(item, 'external')) {
    for (const [key, { at }] of fieldsOf(item))
      if (key !== 'external' && key !== 'name')
        refuse(at, 'an external volume is not created, so it takes only a "name"');
  }
  const given = itemAt(item, 'driver_opts');
  const device = itemAt(given, 'device');
  if (!given || !device || textOf(item, 'driver') !== 'local' || textOf(given, 'o') !== 'bind') return item;
  const absolute = { at: device.at, value: loading.path(device.at, textOf(device)) };
  return withFields(item, { driver_opts: withFields(given, { device: absolute }) });
}

/** A secret or config, which has just one of these sources. */
function content(sources: Readonly<Record<string, ItemShape>>, fields = {}): ItemShape {
  const keys = Object.keys(sources);
  const finish = (item: Item): Item => {
    const given = keys.filter((key) => itemAt(item, key));
    if (given.length === 1 || (given.length === 0 && itemAt(item, 'external'))) return item;
    return refuse(item.at, `this needs just one of ${keys.map((key) => `"${key}"`).join(', ')}`);
  };
  return declared({ ...sources, ...fields, template_driver: text }, { finish });
}

const sources = { file: path, environment: text };

export const sections = {
  services: mapOf(service, { named: true }),
  networks: mapOf(orNull(network)),
  volumes: mapOf(orNull(declared(driven, { finish: finishVolume })), { named: true }),
  secrets: mapOf(content(sources, driven), { named: true }),
  configs: mapOf(content({ ...sources, content: kept(text) }), { named: true }),
  models: mapOf(
    record(
      { ...all(text, 'name model'), context_size: integer, runtime_flags: texts },
      { required: ['model'] },
    ),
  ),
};

export const includes = orNull(
  list(
    record(
      { ...all(oneOrMore(texts), 'path env_file'), project_directory: text },
      { wanted: 'a path or a map', long: (item) => (isText(item) ? mapAt(item.at, { path: item }) : item) },
    ),
  ),
);

export const project = record({
  ...all(text, 'name version'),
  include: includes,
  ...sections,
  'x-troupe': anything,
});
