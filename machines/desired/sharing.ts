/** Named volumes that several applications use, perhaps without knowing. */
import type { ApplicationSpec } from '../applications/spec.ts';
import type { Entry } from './catalog.ts';

/** One that is read only or marked as external is shared on purpose. */
function volumesWritten({ containers }: ApplicationSpec): Set<string> {
  const names = containers.flatMap(({ options: { volumes = [], mounts = [] } }) => [
    ...volumes.flatMap((volume) => {
      const [source = '/', , mode = ''] = volume.split(':');
      return source.startsWith('/') || mode.split(',').includes('ro') ? [] : source;
    }),
    ...mounts.flatMap(({ type, source, readOnly, volumeOptions }) =>
      type === 'volume' && source && !readOnly && !volumeOptions?.external ? source : [],
    ),
  ]);
  return new Set(names);
}

/** Each such application, with the end of a sentence about it. */
export function sharedVolumes(entries: readonly Entry[]): { entry: Entry; remark: string }[] {
  const writers = new Map<string, Entry[]>();
  for (const entry of entries) {
    if (entry.declared?.kind !== 'Application') continue;
    for (const volume of volumesWritten(entry.declared))
      writers.set(volume, [...(writers.get(volume) ?? []), entry]);
  }
  return [...writers].flatMap(([volume, all]) =>
    all.flatMap((entry, index) => {
      const other = all[index === 0 ? 1 : 0]?.document.spec.name;
      return other
        ? {
            entry,
            remark: `shares the volume "${volume}" with "${other}", so each can overwrite the other's data`,
          }
        : [];
    }),
  );
}
