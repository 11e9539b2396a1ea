import type { Problem } from '../../../../actors/ports/manifests.ts';
import type { Path } from '../../tree.ts';
import type { ComposeProject } from '../model.ts';
import type { FilePlace } from './item.ts';

/** The loader's only way to the outside. It asks for each file and variable once, and only if it needs it. */
export interface ProjectSource {
  /** Absolute paths, as with -f; the first one's folder is the project's. */
  readonly files: readonly string[];
  /** The one file was found and not named: COMPOSE_FILE (also from .env) and the override file beside it count. */
  readonly discovered?: boolean;
  /** As with -p. */
  readonly name?: string;
  readonly profiles?: readonly string[];
  /** Absolute paths, as with --env-file. */
  readonly envFiles?: readonly string[];
  /** The caller's environment. `~` is its HOME. */
  variable(name: string): string | undefined;
  /** Nothing if there is no such file. The error for a folder says "EISDIR" or "is a folder". */
  read(path: string): Uint8Array | { readonly error: string } | undefined;
}

export interface LoadedProject {
  /** Absent if any problem is an error. */
  readonly project?: ComposeProject;
  readonly problems: readonly Problem[];
  /** Where a key of the merged project, or the nearest around it, was written, and under which name. */
  place(path: Path): FilePlace;
}
