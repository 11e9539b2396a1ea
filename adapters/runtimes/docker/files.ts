import { chownSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { type Labels, type Mount, type WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { isContainerName } from './containers.ts';
import {
  makePrivateFolder,
  readRecord,
  replaceFile,
  workloadNamesIn,
  writeRecord,
} from '../shared/records.ts';

export interface FileOwner {
  readonly name: string;
  readonly labels: Labels;
  /** Absent until the engine has said that the container exists. */
  readonly id?: string;
}

/**
 * The files that are bound into containers, in a folder for each. Any user in the container may read them;
 * on the host, the folders above them keep everyone else out.
 */
export class WorkloadFiles {
  readonly #root: string;

  constructor(folder: string) {
    this.#root = resolve(folder, 'files');
  }

  write({ name, labels, files = [] }: WorkloadSpec): Mount[] {
    if (files.length === 0) return [];
    makePrivateFolder(this.#root);
    makePrivateFolder(join(this.#root, name));
    this.recordOwner({ name, labels });
    return files.map(({ path, contents, executable, mode, uid = -1, gid = -1 }, index) => {
      const source = join(this.#root, name, String(index));
      if ((mode !== undefined || uid + gid > -2) && process.getuid?.() !== 0)
        throw new Refused(`only an agent that is root can give ${path} an owner or a mode`);
      replaceFile(source, contents, mode ?? (executable ? 0o555 : 0o444));
      if (uid + gid > -2) chownSync(source, uid, gid);
      return { type: 'bind', source, target: path, readOnly: true };
    });
  }

  recordOwner({ name, labels, id }: FileOwner): void {
    makePrivateFolder(join(this.#root, name));
    writeRecord(join(this.#root, name, 'owner.json'), { name, labels, id });
  }

  owners(): FileOwner[] {
    return workloadNamesIn(this.#root, isContainerName).flatMap(
      (name) => readRecord<FileOwner>(join(this.#root, name, 'owner.json')) ?? [],
    );
  }

  async remove(name: string): Promise<void> {
    if (isContainerName(name)) await rm(join(this.#root, name), { recursive: true, force: true });
  }
}
