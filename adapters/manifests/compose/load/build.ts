/** A service's `build` and `develop` sections. */
import {
  type Item,
  isText,
  itemAt,
  mapAt,
  mapFields,
  refuse,
  textOf,
  withDefaults,
  withFields,
} from './item.ts';
import { grants } from './mounts.ts';
import { extraHosts } from './networking.ts';
import { ulimits } from './resources.ts';
import type { ItemShape } from './shape.ts';
import {
  all,
  assignment,
  command,
  flag,
  labels,
  list,
  listed,
  oneOf,
  oneOrMore,
  orNull,
  path,
  record,
  scalar,
  text,
  textSet,
  texts,
  uniqueTexts,
  variables,
  wholeSize,
} from './values.ts';

const context: ItemShape = {
  ...text,
  read: (item, loading) => {
    const written = textOf(item);
    return /:\/\/|^(git@|github\.com\/|service:)/.test(written) ? written : loading.path(item.at, written);
  },
};

const ssh = listed(scalar, (written, item) =>
  written.includes('=') || written === 'default'
    ? assignment(written, item)
    : refuse(item.at, 'this must be "default" or ID=PATH'),
);

export const build = record(
  {
    context,
    ...all(text, 'dockerfile dockerfile_inline target network isolation'),
    ...all(flag, 'no_cache pull privileged'),
    ...all(texts, 'cache_from cache_to entitlements platforms'),
    ...all(
      { ...scalar, nullable: false, accepts: ({ value }: Item) => typeof value !== 'number' },
      'provenance sbom',
    ),
    args: variables,
    labels,
    ssh,
    tags: textSet,
    no_cache_filter: oneOrMore(uniqueTexts),
    additional_contexts: listed(context, assignment),
    extra_hosts: extraHosts,
    secrets: grants('/run/secrets'),
    shm_size: wholeSize,
    ulimits,
  },
  {
    wanted: 'a folder or a map',
    long: (item) => (isText(item) ? mapAt(item.at, { context: item }) : item),
    finish: (item) =>
      itemAt(item, 'dockerfile_inline') ? item : withDefaults(item, { dockerfile: 'Dockerfile' }),
  },
);

/** A build's default context. An included project gets it before it is merged, so it is its own folder. */
export function withContexts(project: Item, folder: string): Item {
  const services = itemAt(project, 'services');
  const completed = (service: Item): Item => {
    const written = itemAt(service, 'build');
    return written ? withFields(service, { build: withDefaults(written, { context: folder }) }) : service;
  };
  return withFields(project, { services: services && mapFields(services, completed) });
}

export const hookKeys = {
  command,
  ...all(text, 'user working_dir'),
  privileged: flag,
  environment: variables,
};
export const hook = record(hookKeys, { required: ['command'] });

const watch = record(
  {
    path,
    action: oneOf('rebuild', 'restart', 'sync', 'sync+restart', 'sync+exec'),
    target: text,
    ...all(oneOrMore(uniqueTexts), 'include ignore'),
    exec: hook,
    initial_sync: flag,
  },
  { required: ['path', 'action'] },
);

export const develop = orNull(record({ watch: list(watch) }));
