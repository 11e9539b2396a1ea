/** Every key of a service. */
import { build, develop, hook, hookKeys } from './build.ts';
import { type Item, isText, mapAt, textOf, withDefaults } from './item.ts';
import { devices, grants, mounts } from './mounts.ts';
import { attachments, extraHosts, nameServers, namesWith } from './networking.ts';
import { ports } from './ports.ts';
import { resourceKeys } from './resources.ts';
import { anything, type ItemShape } from './shape.ts';
import {
  all,
  always,
  between,
  command,
  duration,
  flag,
  kept,
  labels,
  list,
  listed,
  mapOf,
  matching,
  neverEmpty,
  oneOf,
  oneOrMore,
  options,
  orNull,
  path,
  record,
  scalar,
  text,
  textOrNumber,
  textSet,
  truncated,
  uniqueTexts,
  variables,
} from './values.ts';

export const startedFirst = ({ at }: Item, restart?: true): Item =>
  mapAt(at, { condition: 'service_started', restart, required: true });

const dependency = record(
  {
    condition: oneOf('service_started', 'service_healthy', 'service_completed_successfully'),
    required: kept(flag),
    restart: flag,
  },
  { required: ['condition'], finish: (item) => withDefaults(item, { required: true }) },
);

const healthcheck = record({
  test: {
    ...oneOrMore(list(text)),
    long: (item) =>
      isText(item) ? { at: item.at, value: [{ at: item.at, value: 'CMD-SHELL' }, item] } : item,
    replaced: always,
  },
  ...all(duration, 'interval timeout start_period start_interval'),
  retries: kept(between(0, Infinity, truncated)),
  disable: flag,
});

/** The same relative path means another file in a file from another folder. */
const inFolder = (item: Item, ...key: string[]): string => `${item.at.scope.folder}\0${textOf(item, ...key)}`;

const envFile = record(
  { path, format: text, required: kept(flag) },
  {
    wanted: 'a path or a map',
    required: ['path'],
    long: (item) => (isText(item) ? mapAt(item.at, { path: item }) : item),
  },
);

const logging = record(
  { driver: text, options: mapOf(orNull(textOrNumber)) },
  {
    // One driver's options mean nothing to another.
    replaced: (...both) => new Set(both.map((item) => textOf(item, 'driver')).filter(Boolean)).size > 1,
  },
);

const pullPolicy: ItemShape = {
  ...matching(
    /^(always|never|missing|if_not_present|build|refresh|daily|weekly|every_(\d+[wdhms])+)$/,
    'always, never, missing, build, daily, weekly or every_DURATION',
  ),
  read: ({ value }) => (value === 'if_not_present' ? 'missing' : value),
};

const exposed: ItemShape = {
  ...textOrNumber,
  accepts: (item) => isText(item) || (Number.isInteger(item.value) && !item.printed),
};

export const service = record({
  ...all(text, 'image platform runtime isolation hostname domainname user working_dir restart stop_signal'),
  ...all(text, 'network_mode mac_address pid ipc uts userns_mode cgroup_parent pull_refresh_after'),
  ...all(flag, 'privileged read_only tty stdin_open use_api_socket'),
  ...all(kept(flag), 'init attach'),
  ...all(textSet, 'cap_add cap_drop dns_opt links profiles'),
  ...all(uniqueTexts, 'security_opt device_cgroup_rules external_links volumes_from'),
  ...all(command, 'command entrypoint'),
  ...all(labels, 'labels annotations sysctls'),
  ...resourceKeys,
  build,
  develop,
  pull_policy: pullPolicy,
  container_name: matching(/[a-z\d][\w.-]/i, 'a name of two or more letters, digits, ".", "_" or "-"'),
  cgroup: oneOf('host', 'private'),
  group_add: list(textOrNumber, { unique: true }),
  credential_spec: record(all(text, 'config file registry')),

  environment: variables,
  env_file: oneOrMore(list(envFile, { identity: (item) => inFolder(item, 'path') })),
  label_file: oneOrMore(list(path, { identity: inFolder })),

  depends_on: neverEmpty(listed(dependency, (name, item) => [name, startedFirst(item)], true)),
  healthcheck,
  stop_grace_period: duration,
  pre_start: list(record({ ...hookKeys, image: text, per_replica: flag })),
  ...all(list(hook), 'post_start pre_stop'),
  logging: neverEmpty(logging),

  ports,
  expose: list(exposed, { identity: (item) => textOf(item) }),
  networks: neverEmpty(attachments),
  dns: nameServers,
  dns_search: oneOrMore(textSet),
  extra_hosts: extraHosts,

  volumes: mounts,
  tmpfs: oneOrMore(textSet),
  devices,
  secrets: grants('/run/secrets', true),
  configs: grants(''),
  storage_opt: options,

  models: namesWith(record(all(text, 'endpoint_var model_var'))),
  provider: record({ type: text, options: mapOf({ ...scalar, items: scalar }) }, { required: ['type'] }),
  // Followed, and removed, before the service is verified.
  extends: anything,
  'x-troupe': anything,
});
