/** An executor's volumes and files, and what stands for them on the host, where nothing is mounted. */
import type { ExecutorFile, ExecutorSpec } from '../spec.ts';

export interface ExecutorVolume {
  /** An absolute path, or a volume's name. */
  readonly source: string;
  readonly target: string;
  readonly mode: string | undefined;
}

/** Host paths, and the two folders are such that a shell reads each as one word. */
export interface HostFolders {
  /** Stands for a container's root. */
  readonly rootPath: string;
  readonly volumesPath: string;
}

export function volumesIn({ options }: ExecutorSpec): ExecutorVolume[] {
  return (options.volumes ?? []).map((volume) => {
    const [source = '', target = '', mode] = volume.split(':');
    return { source, target, mode };
  });
}

export function bytesIn({ base64 }: ExecutorFile): Uint8Array {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** Nothing for a file that is not UTF-8 text. */
export function textIn(file: ExecutorFile): string | undefined {
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytesIn(file));
  return text.includes('\0') || text.includes('\uFFFD') ? undefined : text;
}

const isBelow = (path: string, folder: string): boolean => path.startsWith(`${folder}/`);

/** A mount inside another has no place of its own on the host. */
export function nestedTarget(executor: ExecutorSpec): string | undefined {
  const targets = [
    ...volumesIn(executor).map(({ target }) => target),
    ...(executor.files ?? []).map(({ path }) => path),
  ];
  return targets.find((target) => targets.some((other) => isBelow(target, other)));
}

/** A source that a shell would split is reached through a link at its target below the root. */
function hostPathOf({ source, target }: ExecutorVolume, { rootPath, volumesPath }: HostFolders): string {
  if (!source.startsWith('/')) return `${volumesPath}/${source}`;
  return /^[\p{L}\p{M}\p{N}_./@%+,=-]+$/u.test(source) ? source : rootPath + target;
}

/** Not after a part of a path, which a variable with its closing quote is too. */
const PATH_START = String.raw`(?<![\w./~*})\]-]|(?:\$\w+|[})])["'])`;

/** Gives the function that replaces each target by its host path, wherever it begins a path. */
export function onHost(executor: ExecutorSpec, folders: HostFolders): (text: string) => string {
  const { workDir } = executor.options;
  const files = (executor.files ?? []).map(({ path }) => path);
  const volumes = volumesIn(executor);
  const holdsMounts =
    workDir !== undefined &&
    [...files, ...volumes.map(({ target }) => target)].some((path) => isBelow(path, workDir));
  const places = new Map([
    ...[...files, ...(holdsMounts ? [workDir] : [])].map((path) => [path, folders.rootPath + path] as const),
    ...volumes.map((volume) => [volume.target, hostPathOf(volume, folders)] as const),
  ]);
  if (places.size === 0) return (text) => text;
  const targets = [...places.keys()]
    .sort((a, b) => b.length - a.length)
    .map((target) => target.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const pattern = new RegExp(`${PATH_START}(?:${targets.join('|')})(?![\\w.-])`, 'g');
  return (text) => text.replace(pattern, (target) => places.get(target) ?? target);
}
