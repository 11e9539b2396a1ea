import { readdirSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import type { ContainerInfo, ContainerInspectInfo } from 'dockerode';
import { volumeOwnerOf } from '../../../machines/applications/container/unnamed-volumes.ts';
import { OWN_LABEL, ownerLabels } from '../../../machines/applications/placement.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { byKey } from '../../../machines/kit/sorting.ts';
import type { Labels, Mount, WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { flushAll, makeLastingFolder } from '../../shared/disk/flush.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { readRecord, writeRecord } from '../shared/records.ts';
import { VolumeFolders } from '../shared/volume-folders.ts';
import { findContainer, OWN_LABEL_PREFIX } from './containers.ts';
import { getJson } from './client/client.ts';
import { type Engine, EngineRefusal, tolerate } from './engine/engine.ts';

/** Which volume holds what a container has at `target`. */
interface Placement {
  readonly target: string;
  readonly driver: string;
  readonly volume: string;
}

type Note = Placement & { readonly member: string };

/** A container's placements, from which the notes are written again if the state folder is lost. */
const PLACEMENTS = `${OWN_LABEL_PREFIX}volumes`;

const clean = (path: string): string => posix.resolve('/', path);

/** The paths at which the engine gives each new container a volume of its own, unless something is mounted there. */
export async function volumesOfImage(engine: Engine, id: string, signal?: AbortSignal): Promise<string[]> {
  const { Config } = await engine.call({ what: `look up the image ${id}`, signal }, (docker, abortSignal) =>
    getJson<{ Config?: { Volumes?: object | null } }>(docker, `/images/${id}/json`, abortSignal),
  );
  return [...new Set(Object.keys(Config?.Volumes ?? {}).map(clean))];
}

function driverKey(name = 'local', options?: Labels | null): string {
  const settings = Object.entries(options ?? {}).sort(byKey);
  return name === 'local' && settings.length === 0 ? '' : JSON.stringify([name, settings]);
}

/** A container without the label has volumes that the engine named at random, and only its mounts say which. */
function placementsOf({ Config, HostConfig, Mounts }: ContainerInspectInfo): Placement[] {
  const label = Config.Labels[PLACEMENTS];
  if (label !== undefined) return JSON.parse(label) as Placement[];
  return Mounts.flatMap(({ Type, Name: volume, Destination }) => {
    const target = clean(Destination);
    const asked = HostConfig.Mounts?.find(({ Target }) => clean(Target) === target);
    const named = asked?.Source || HostConfig.Binds?.some((bind) => bind.startsWith(`${volume}:`));
    if (Type !== 'volume' || !volume || named) return [];
    const config = asked ? asked.VolumeOptions?.DriverConfig : { Name: HostConfig.VolumeDriver };
    const options = config && 'Options' in config ? config.Options : undefined;
    return { target, driver: driverKey(config?.Name || undefined, options), volume };
  });
}

/**
 * Hands an application's unnamed volumes from each container to the next: those of the image's `VOLUME`, and
 * mounts with no source. A note in the state folder names each, so that a purge knows what is ours.
 */
export class UnnamedVolumes {
  readonly #engine: Engine;
  readonly #folders: VolumeFolders;
  readonly #report: (notice: Notice) => void;
  readonly #turns = new Turns();
  /** Ids of the containers whose volumes have their notes. */
  readonly #noted = new Set<string>();
  /** The volumes that were reported as left, until they are mounted again. */
  readonly #left = new Set<string>();

  constructor(engine: Engine, folder: string, report: (notice: Notice) => void) {
    this.#engine = engine;
    this.#folders = new VolumeFolders(join(folder, 'volumes'));
    this.#report = report;
  }

  /** The spec with a source for every volume. */
  async name(spec: WorkloadSpec, signal?: AbortSignal): Promise<WorkloadSpec> {
    const owner = volumeOwnerOf(spec.labels);
    if (!owner) return spec;
    const labels = { ...ownerLabels(owner.agent, owner.application), [OWN_LABEL.container]: owner.member };
    const placements: Placement[] = [];
    const mounts = [...(spec.mounts ?? []), ...(await this.#mountsOfImage(spec, signal))].map((mount) => {
      const { type, source, volumeOptions } = mount;
      if (type !== 'volume' || source) return mount;
      const target = clean(mount.target);
      const driver = driverKey(volumeOptions?.driverConfig?.name, volumeOptions?.driverConfig?.options);
      const path = this.#folders.pathOf(spec.labels, target, driver) ?? '';
      const volume = readRecord<Note>(path)?.volume ?? basename(path);
      placements.push({ target, driver, volume });
      const options = { ...volumeOptions, labels: { ...volumeOptions?.labels, ...labels } };
      return { ...mount, source: volume, volumeOptions: options };
    });
    this.#reportLeft(spec.labels, owner.application, owner.member, placements);
    return { ...spec, mounts, labels: { ...spec.labels, [PLACEMENTS]: JSON.stringify(placements) } };
  }

  /** Notes the volumes of these containers while they exist, since anyone may remove one. Never rejects. */
  async noteAll(containers: readonly ContainerInfo[], signal?: AbortSignal): Promise<void> {
    for (const { Id, Labels: labels, Mounts } of containers) {
      if (this.#noted.has(Id) || !volumeOwnerOf(labels ?? {}) || labels[PLACEMENTS] === '[]') continue;
      if (!Mounts?.some(({ Type }) => Type === 'volume')) continue;
      await findContainer(this.#engine, Id, signal)
        .then((container) => container && this.#note(container))
        .catch(() => {});
    }
  }

  /** Rejects if removing this container would lose the way to its data. */
  async release(container: ContainerInspectInfo): Promise<void> {
    const labels = container.Config.Labels ?? {};
    if (!volumeOwnerOf(labels)) return;
    await this.#note(container).catch((error: unknown) => {
      // A volume under the name that we would give it is found again without a note, so a full disk stops nothing.
      const isFound = ({ target, driver, volume }: Placement): boolean => {
        const path = this.#folders.pathOf(labels, target, driver) ?? '';
        return volume === (readRecord<Note>(path)?.volume ?? basename(path));
      };
      if (!placementsOf(container).every(isFound)) throw error;
    });
    this.#noted.delete(container.Id);
  }

  /** Makes the volumes that the engine named for a stranger's container those of the workload with these labels. */
  inherit(container: ContainerInspectInfo, labels: Labels): Promise<void> {
    const unnamed = container.Mounts.flatMap(({ Name: volume = '', Destination }) =>
      /^[0-9a-f]{64}$/.test(volume) ? { target: clean(Destination), driver: '', volume } : [],
    );
    return this.#write(labels, unnamed);
  }

  /** The engine would make an empty volume in place of one that is missing. */
  async checkExternal({ mounts = [] }: WorkloadSpec, signal?: AbortSignal): Promise<void> {
    for (const { source = '', volumeOptions } of mounts) {
      if (!volumeOptions?.external) continue;
      const found = await this.#engine
        .call({ what: `look up the volume ${source}`, signal }, (docker, abortSignal) =>
          getJson<{ Name: string }>(docker, `/volumes/${encodeURIComponent(source)}`, abortSignal),
        )
        .catch(tolerate(404));
      // Podman also answers to the start of a name.
      if (found?.Name !== source) throw new Refused(`the external volume ${source} does not exist`);
    }
  }

  has(labels: Labels): boolean {
    return this.#folders.has(labels);
  }

  async remove(labels: Labels, signal?: AbortSignal): Promise<void> {
    for (const { volume } of this.#notesOf(labels)) {
      await this.#engine
        .call({ what: `remove the volume ${volume}`, signal }, (docker, abortSignal) =>
          docker.getVolume(volume).remove({ abortSignal }),
        )
        .catch(tolerate(404))
        .catch((error: unknown) => {
          if (!(error instanceof EngineRefusal && error.status === 409)) throw error;
          throw new Refused(`cannot remove the volume ${volume}: another container uses it`);
        });
      this.#left.delete(volume);
    }
    await this.#folders.remove(labels);
  }

  /** The image's `VOLUME`s, but for those where the spec mounts something. */
  async #mountsOfImage(spec: WorkloadSpec, signal?: AbortSignal): Promise<Mount[]> {
    const { image = '', volumes = [], mounts = [], files = [], volumeDriver } = spec;
    const taken = [
      ...volumes.map((volume) => volume.split(':')[1] ?? volume),
      ...mounts.map(({ target }) => target),
      ...files.map(({ path }) => path),
    ].map(clean);
    const volumeOptions = volumeDriver ? { driverConfig: { name: volumeDriver } } : undefined;
    return (await volumesOfImage(this.#engine, image, signal))
      .filter((target) => !taken.includes(target))
      .map((target) => ({ type: 'volume', target, readOnly: false, volumeOptions }));
  }

  async #note(container: ContainerInspectInfo): Promise<void> {
    await this.#write(container.Config.Labels, placementsOf(container));
    this.#noted.add(container.Id);
  }

  #write(labels: Labels, placements: readonly Placement[]): Promise<void> {
    const group = this.#folders.groupOf(labels);
    return this.#turns.take(group, async () => {
      for (const placement of placements) {
        const path = this.#folders.pathOf(labels, placement.target, placement.driver) ?? '';
        if (readRecord<Note>(path)?.volume === placement.volume) continue;
        await makeLastingFolder(group, 0o700);
        writeRecord(path, { ...placement, member: volumeOwnerOf(labels)?.member });
        await flushAll([path, group]);
      }
    });
  }

  #notesOf(labels: Labels): Note[] {
    const group = this.#folders.groupOf(labels);
    if (!this.#folders.has(labels)) return [];
    return readdirSync(group).flatMap((name) => readRecord<Note>(join(group, name)) ?? []);
  }

  #reportLeft(labels: Labels, application: string, container: string, mounted: readonly Placement[]): void {
    for (const { volume } of mounted) this.#left.delete(volume);
    for (const { member, target, volume } of this.#notesOf(labels)) {
      if (member !== container || this.#left.has(volume)) continue;
      if (mounted.some((placement) => placement.volume === volume)) continue;
      this.#left.add(volume);
      const message = `what ${container} had at ${target} is no longer mounted; it is kept in the volume ${volume}`;
      this.#report({ type: 'application.volume-left', level: 'warn', message, application, container });
    }
  }
}
