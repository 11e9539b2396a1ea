import type { Catalog, Entry } from './catalog.ts';
import type { DesiredEvent } from './events.ts';
import { passwordsOf, withoutPasswords } from './passwords.ts';

/** The events that take someone who knows `before` to `after`. The keys in `again` are declared regardless. */
export function announcements(
  before: Catalog | undefined,
  after: Catalog,
  again: ReadonlySet<string> | 'all',
): DesiredEvent[] {
  const known = new Map(before?.entries.map((entry) => [entry.key, entry]));
  const wanted = new Map(after.entries.map((entry) => [entry.key, entry.declared?.name]));
  const events = [
    ...[...known.values()]
      .filter(({ key, declared }) => wanted.get(key) !== declared?.name)
      .flatMap(withdrawal),
    ...after.entries.flatMap((entry) =>
      declaration(known.get(entry.key), entry, again === 'all' || again.has(entry.key)),
    ),
  ];
  const loaded = again === 'all' || after.complete !== before?.complete;
  return loaded ? [...events, { type: 'desired.loaded', complete: after.complete }] : events;
}

function withdrawal({ declared }: Entry): DesiredEvent[] {
  if (declared?.kind === 'Application') return [{ type: 'application.withdrawn', name: declared.name }];
  return declared?.kind === 'Pipeline' ? [{ type: 'pipeline.withdrawn', name: declared.name }] : [];
}

function declaration(
  known: Entry | undefined,
  { declared, dropData }: Entry,
  again: boolean,
): DesiredEvent[] {
  if (!declared || declared.kind === 'TaskExecutor' || (declared === known?.declared && !again)) return [];
  const spec = withoutPasswords(declared);
  const earlier = known?.declared && withoutPasswords(known.declared);
  const passwords = Object.entries(passwordsOf(declared))
    .filter(([name, password]) => (known?.passwords?.[name] ?? password) !== password)
    .map(([name]): DesiredEvent => ({ type: 'secret.changed', name }));
  if (!again && JSON.stringify(earlier) === JSON.stringify(spec)) return passwords;
  if (spec.kind === 'Application') return [{ type: 'application.declared', spec }, ...passwords];
  return [{ type: 'pipeline.declared', spec, ...(dropData && { dropData }) }];
}
