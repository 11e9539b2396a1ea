import type { Assignment } from '../../../machines/fleet/assignment.ts';
import { unpackManifest } from '../../../machines/fleet/files.ts';
import type { Privilege } from '../../../machines/fleet/privileges.ts';
import type { FleetEntry } from '../../../machines/fleet/records.ts';
import type { Source, SourceContents, SourceFile } from '../../ports/source.ts';
import type { FleetFiles } from '../desired/files.ts';
import { Untrusted } from '../signatures.ts';

/** Where a device gets what its fleet wants of it. */
export interface FleetUpstream {
  readonly fleet: string;
  readonly files: FleetFiles;
  /** Nothing if the fleet has no desired state. */
  assignment(signal: AbortSignal): Promise<(Assignment & Pick<SourceContents, 'secrets'>) | undefined>;
  watch(stirred: () => void): () => void;
}

export interface FleetSource extends Source {
  /** The newest that the agent's sources have taken in. */
  declared(): Assignment | undefined;
  /** Whether what it last got could not be trusted. */
  isRefusing(): boolean;
}

/** A fleet as a source, with one file for each name. Only a file that has changed is fetched. */
export function fleetSource(
  upstream: FleetUpstream,
  pollMs: number,
  refusedIn: (entry: FleetEntry) => readonly Privilege[],
): FleetSource {
  const { fleet } = upstream;
  const name = `fleet:${fleet}`;
  const kept = `the fleet's desired state has lost this, so it runs on as it was. Apply it again, or use "troupe delete --fleet ${fleet}"`;
  let declared: Assignment | undefined;
  let isRefusing = false;

  async function fetch(signal: AbortSignal): Promise<SourceContents> {
    const found = await upstream.assignment(signal);
    // An empty bucket may be one that was lost, so it deletes nothing.
    if (found === undefined) return { files: [], exhaustive: false };
    const { secrets, ...assignment } = found;
    const { entries, removed, isPlaced } = assignment;
    const files: SourceFile[] = [];
    for (const entry of entries) {
      const { key, file, revision } = entry;
      const part = { key, fleet: { name: fleet, revision }, isPlaced, refused: refusedIn(entry) };
      files.push({ file: `${name}/${key}`, ...unpackManifest(await upstream.files.get(file, signal)), part });
    }
    return {
      files,
      secrets,
      exhaustive: true,
      keeps: (file) => (removed?.includes(file.slice(name.length + 1)) === false ? kept : undefined),
      taken: () => (declared = assignment),
    };
  }

  return {
    name,
    local: false,
    pollMs,
    covers: (file) => file.startsWith(`${name}/`),
    watch: (stirred) => upstream.watch(stirred),
    async fetch(signal) {
      try {
        const contents = await fetch(signal);
        isRefusing = false;
        return contents;
      } catch (error) {
        isRefusing ||= error instanceof Untrusted;
        throw error;
      }
    },
    declared: () => declared,
    isRefusing: () => isRefusing,
  };
}
