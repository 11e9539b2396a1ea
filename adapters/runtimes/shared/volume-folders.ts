import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join, posix, resolve } from 'node:path';
import {
  volumeGroup,
  volumeName,
  volumeOwnerOf,
} from '../../../machines/applications/container/unnamed-volumes.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';

const sha256 = (text: string): string => createHash('sha256').update(text).digest('hex');

/** A folder for each application, with an entry for each of its unnamed volumes. */
export class VolumeFolders {
  readonly #root: string;

  constructor(root: string) {
    this.#root = resolve(root);
  }

  groupOf(labels: Labels): string {
    return join(this.#root, volumeGroup(labels, sha256));
  }

  /** Nothing for a workload that is no application's. */
  pathOf(labels: Labels, target: string, driver = ''): string | undefined {
    const owner = volumeOwnerOf(labels);
    return owner && join(this.groupOf(labels), volumeName(owner, posix.resolve('/', target), driver, sha256));
  }

  has(labels: Labels): boolean {
    return existsSync(this.groupOf(labels));
  }

  remove(labels: Labels): Promise<void> {
    return rm(this.groupOf(labels), { recursive: true, force: true });
  }
}
