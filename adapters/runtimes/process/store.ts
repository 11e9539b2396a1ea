import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { isWorkloadName, type Labels } from '../../../machines/workloads/workload.ts';
import { isMissing, makePrivateFolder, readRecord, workloadNamesIn, writeRecord } from '../shared/records.ts';
import { VolumeFolders } from '../shared/volume-folders.ts';

/** `workload.json`, written by `create`. */
export interface Definition {
  readonly id: string;
  readonly name: string;
  readonly labels: Labels;
  readonly command: readonly string[];
  readonly env: Labels;
  readonly workDir?: string;
  readonly interactive?: boolean;
}

/** `run.json`, written by `start`. The pid is the keeper's, and the id of the process group. */
export interface ProcessRun {
  readonly pid: number;
  readonly birth: string;
  readonly startedAt: string;
  /** When we had to kill the whole group, which leaves the keeper no chance to write `exit`. */
  readonly killedAt?: string;
}

const entriesOf = (folder: string): number => (existsSync(folder) ? readdirSync(folder).length : 0);

/** A folder for each workload, which is all that one agent hands on to the next. */
export class ProcessStore {
  /** The working folders of applications' execs, which outlast each run. */
  readonly volumes: VolumeFolders;
  readonly #root: string;

  constructor(folder: string) {
    this.#root = resolve(folder, 'processes');
    this.volumes = new VolumeFolders(join(folder, 'volumes'));
  }

  folderOf(name: string): string {
    return `${this.#root}/${name}`;
  }

  workDirOf({ name, workDir }: Definition): string {
    return resolve(this.folderOf(name), 'work', workDir ?? '');
  }

  names(): string[] {
    return workloadNamesIn(this.#root);
  }

  /** An id is the name, a dot and a random part, so an old id never finds a new workload. */
  find(idOrName: string): Definition | undefined {
    const [name = ''] = idOrName.split('.');
    if (!isWorkloadName(name)) return undefined;
    const found = readRecord<Definition>(`${this.folderOf(name)}/workload.json`);
    return idOrName === name || idOrName === found?.id ? found : undefined;
  }

  define(wanted: Omit<Definition, 'id'>): Definition {
    const folder = this.folderOf(wanted.name);
    const kept = wanted.workDir === undefined ? this.#keptFolderOf(wanted) : undefined;
    const id = `${wanted.name}.${randomBytes(6).toString('hex')}`;
    const definition = { id, ...wanted, workDir: kept ?? wanted.workDir };
    if (kept) mkdirSync(kept, { recursive: true, mode: 0o700 });
    makePrivateFolder(this.#root);
    if (existsSync(folder)) rmSync(folder, { recursive: true, force: true });
    for (const path of [folder, join(folder, 'work')]) mkdirSync(path, 0o700);
    writeFileSync(join(folder, 'memory-kills'), '', { mode: 0o600 });
    // The keeper writes over these blanks, which it can do even when the disk has filled since.
    writeFileSync(join(folder, 'exit'), '    ', { mode: 0o600 });
    writeRecord(join(folder, 'workload.json'), definition);
    return definition;
  }

  runOf(name: string): ProcessRun | undefined {
    const path = `${this.folderOf(name)}/run.json`;
    // One that a power cut tore still shows that the workload has had its run.
    const torn = (): ProcessRun => ({ pid: 0, birth: '', startedAt: statSync(path).mtime.toISOString() });
    return readRecord<ProcessRun>(path) ?? (existsSync(path) ? torn() : undefined);
  }

  recordRun(name: string, { pid, birth, startedAt, killedAt }: ProcessRun): void {
    writeRecord(join(this.folderOf(name), 'run.json'), { pid, birth, startedAt, killedAt });
  }

  exitOf(name: string): { exitCode: number; finishedAt: string } | undefined {
    const path = join(this.folderOf(name), 'exit');
    try {
      const text = readFileSync(path, 'utf8');
      if (!/^\d+\n *$/.test(text)) return undefined;
      return { exitCode: Number(text), finishedAt: statSync(path).mtime.toISOString() };
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw error;
    }
  }

  /** Leaves what an exec wrote for its next run, and no empty folder. */
  handOver(definition: Definition): void {
    const kept = this.#keptFolderOf(definition);
    if (!kept) return;
    // One that was defined with no `workDir` has worked in its own folder.
    const own = join(this.folderOf(definition.name), 'work');
    if (entriesOf(own) > 0 && entriesOf(kept) === 0) {
      makePrivateFolder(dirname(kept));
      renameSync(own, kept);
    }
    for (const folder of [kept, dirname(kept)])
      if (existsSync(folder) && entriesOf(folder) === 0) rmdirSync(folder);
  }

  #keptFolderOf({ labels }: Pick<Definition, 'labels'>): string | undefined {
    return this.volumes.pathOf(labels, 'work');
  }

  /** The definition goes first, so that a removal cut short never looks like a workload yet to start. */
  async erase(name: string): Promise<void> {
    const folder = this.folderOf(name);
    try {
      // Naming what a short run leaves takes a fraction of the calls of looking for it.
      for (const file of ['workload.json', 'run.json', 'exit', 'memory-kills', 'log'])
        unlinkSync(`${folder}/${file}`);
      for (const path of [`${folder}/work`, folder]) await rmdir(path);
    } catch {
      rmSync(join(folder, 'workload.json'), { force: true });
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}
