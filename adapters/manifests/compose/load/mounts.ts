/** What a service finds in its file system: volumes, devices, secrets and configs. */
import { posix } from 'node:path';
import { type Item, isText, itemAt, mapAt, refuse, textOf, withDefaults, withFields } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { type ItemShape, mustBe } from './shape.ts';
import {
  all,
  between,
  flag,
  kept,
  labels,
  list,
  oneOf,
  record,
  text,
  truncated,
  wholeSize,
} from './values.ts';

export interface ShortMount {
  readonly type: 'bind' | 'volume';
  readonly source?: string;
  readonly target: string;
  readonly options: readonly string[];
}

/** `[source:]target[:options]`, or what is wrong with it. */
export function parseMount(written: string): ShortMount | string {
  if (written === '') return 'a volume cannot be empty';
  if (written.length <= 2) return { type: 'volume', target: written, options: [] };
  const sections: string[] = [];
  for (const part of written.split(':', 8)) {
    // One letter before a colon is a Windows drive, on any system.
    sections.push(/^\p{L}$/u.test(sections.at(-1) ?? '') ? `${sections.pop()}:${part}` : part);
  }
  const [source = '', target, options = ''] = sections;
  if (sections.includes(''))
    return 'a part of SOURCE:TARGET:OPTIONS is empty, as it is if a variable is not set';
  if (sections.length > 3) return 'this has more colons than SOURCE:TARGET:OPTIONS';
  if (target === undefined) return { type: 'volume', target: source, options: [] };
  const type = /^([./~]|\\\\|\p{L}:)/u.test(source) ? 'bind' : 'volume';
  return { type, source, target, options: options.split(',') };
}

function longMount(item: Item): Item {
  if (!isText(item)) return item;
  const { at } = item;
  const parsed = parseMount(item.value);
  if (typeof parsed === 'string') return refuse(at, parsed);
  const { options, ...place } = parsed;
  const last = (pattern: RegExp): string | undefined => options.findLast((option) => pattern.test(option));
  return mapAt(at, {
    ...place,
    target: clean(place.target),
    read_only: last(/^r[ow]$/) === 'ro',
    bind: mapAt(at, { propagation: last(/^r?(private|shared|slave)$/), selinux: last(/^[zZ]$/) }),
    volume: mapAt(at, { nocopy: options.includes('nocopy') }),
  });
}

const clean = (path: string): string => posix.normalize(path).replace(/(?<=.)\/$/s, '');

function finishMount(item: Item, loading: ProjectLoading): Item {
  const isBind = textOf(item, 'type') === 'bind';
  const bind = itemAt(item, 'bind') ?? (isBind ? mapAt(item.at, {}) : undefined);
  let source = itemAt(item, 'source');
  if (isBind) {
    const { at } = source ?? refuse(item.at, 'a bind needs a "source"');
    const written = textOf(source);
    source = { at, value: /^([a-z]:[\\/]|\\\\)/i.test(written) ? written : loading.path(at, written) };
  }
  return withFields(item, {
    source: source?.value ? source : undefined,
    bind: bind && withDefaults(bind, { create_host_path: true }),
  });
}

const mount = record(
  {
    type: oneOf('bind', 'volume', 'tmpfs', 'image', 'cluster', 'npipe'),
    source: kept(text),
    target: { ...text, read: (item) => clean(textOf(item)) },
    read_only: flag,
    consistency: text,
    bind: record({
      propagation: text,
      create_host_path: kept(flag),
      recursive: oneOf('enabled', 'disabled', 'writable', 'readonly'),
      selinux: oneOf('z', 'Z'),
    }),
    volume: record({ nocopy: flag, subpath: text, labels }),
    tmpfs: record({
      size: {
        ...wholeSize,
        accepts: (item) => isText(item) || (Number.isInteger(item.value) && Number(item.value) >= 0),
      },
      mode: {
        ...between(0, 2 ** 32 - 1, truncated),
        long: undefined,
        wanted: 'an unquoted number, such as 0755',
      },
    }),
    image: record({ subpath: text }),
  },
  { wanted: 'text or a map', required: ['type', 'target'], long: longMount, finish: finishMount },
);

const byTarget = (item: Item): string => textOf(item, 'target');

export const mounts = list(mount, { identity: byTarget });

function longDevice(item: Item): Item {
  if (!isText(item)) return item;
  const [source = '', target, permissions = 'rwm', extra] = item.value.split(':', 4);
  if (extra !== undefined) refuse(item.at, 'this has more colons than SOURCE:TARGET:PERMISSIONS');
  return mapAt(item.at, { source, target: target || source, permissions });
}

export const devices = list(
  record(
    { source: kept(text), target: text, permissions: text },
    { wanted: 'text or a map', required: ['source', 'target'], long: longDevice },
  ),
  { identity: byTarget },
);

const MODE = 'a file mode, such as 0440';
const mode: ItemShape = {
  wanted: MODE,
  kept: true,
  accepts: (item) => isText(item) || Number.isInteger(item.value),
  read: (item) => {
    if (!isText(item)) return item.value;
    return /^[0-7]{1,11}$/.test(item.value) ? Number.parseInt(item.value, 8) : mustBe(item, MODE);
  },
};

/** Secrets or configs, which land in `folder` unless they have a target. Compose states that for some. */
export function grants(folder: string, stated = false): ItemShape {
  const target = (item: Item): string => byTarget(item) || `${folder}/${textOf(item, 'source')}`;
  const grant = record(
    { ...all(text, 'source target uid gid'), mode },
    {
      wanted: 'a name or a map',
      required: ['source'],
      long: (item) => (isText(item) ? mapAt(item.at, { source: item }) : item),
      finish: (item) => (stated ? withDefaults(item, { target: target(item) }) : item),
    },
  );
  return list(grant, { identity: target });
}
