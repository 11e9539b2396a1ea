/** Compose projects for tests: held in memory, or lying in a folder. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describeProblem } from '../../../actors/ports/manifests.ts';
import {
  type LoadedProject,
  loadProject,
  type ProjectSource,
} from '../../../adapters/manifests/compose/load/index.ts';

/** How Compose is called. Paths are relative to the project's folder. */
export interface Call {
  variables?: Record<string, string>;
  /** As with -f. Without them, `found` is discovered. */
  named?: string[];
  found?: string;
  name?: string;
  profiles?: string[];
  envFiles?: string[];
}

export type Files = Record<string, string | Uint8Array>;

export const HOME = '/home/someone';

export function sourceOf(folder: string, call: Call, read: ProjectSource['read']): ProjectSource {
  const variables = new Map(Object.entries({ HOME, ...call.variables }));
  return {
    files: (call.named ?? [call.found ?? 'compose.yaml']).map((file) => join(folder, file)),
    discovered: !call.named,
    name: call.name,
    profiles: call.profiles,
    envFiles: call.envFiles?.map((file) => join(folder, file)),
    variable: (name) => variables.get(name),
    read,
  };
}

export function loadFolder(folder: string, call: Call = {}): LoadedProject {
  return loadProject(
    sourceOf(folder, call, (path) => {
      try {
        return readFileSync(path);
      } catch (error: any) {
        return error.code === 'ENOENT' ? undefined : { error: error.code };
      }
    }),
  );
}

/** The files lie in `/app`. Text alone is its `compose.yaml`. */
export function inMemory(given: Files | string, call: Call = {}): ProjectSource {
  const files = new Map(Object.entries(typeof given === 'string' ? { 'compose.yaml': given } : given));
  return sourceOf('/app', call, (path) => {
    const content = files.get(relative('/app', path));
    return typeof content === 'string' ? Buffer.from(content) : content;
  });
}

export const load = (files: Files | string, call?: Call): LoadedProject => loadProject(inMemory(files, call));

export const said = ({ problems }: LoadedProject): string[] =>
  problems.map((problem) => `${problem.severity} ${describeProblem(problem)}`);

/** Of a project that must be valid. */
export function projectOf(files: Files | string, call?: Call): any {
  const loaded = load(files, call);
  assert.ok(loaded.project, said(loaded).join('\n'));
  return loaded.project;
}

/** A file whose one service, `a`, also has these keys. */
export const serviceWith = (keys: string): string => `services:\n  a: {image: i, ${keys}}\n`;
