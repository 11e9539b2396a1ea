import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import {
  isWorkloadName,
  type Labels,
  type Mount,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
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
    return files.map(({ path, contents, executable }, index) => {
      const source = join(this.#root, name, String(index));
      replaceFile(source, contents, executable ? 0o555 : 0o444);
      return { type: 'bind', source, target: path, readOnly: true };
    });
  }

  recordOwner({ name, labels, id }: FileOwner): void {
    makePrivateFolder(join(this.#root, name));
    writeRecord(join(this.#root, name, 'owner.json'), { name, labels, id });
  }

  owners(): FileOwner[] {
    return workloadNamesIn(this.#root).flatMap(
      (name) => readRecord<FileOwner>(join(this.#root, name, 'owner.json')) ?? [],
    );
  }

  async remove(name: string): Promise<void> {
    if (isWorkloadName(name)) await rm(join(this.#root, name), { recursive: true, force: true });
  }
}
