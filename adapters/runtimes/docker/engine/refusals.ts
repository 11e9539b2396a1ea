import { Refused } from '../../../../machines/kit/errors.ts';
import { EngineRefusal } from './engine.ts';

/** The engine's words for the usual reasons why a container cannot run, and ours. */
const PLAIN_WORDS: readonly [RegExp, (subject: string) => string][] = [
  [/:(\d+) failed: port is already allocated/, (port) => `host port ${port} is taken by another container`],
  [
    /:(\d+)(?::[\d.]+:\d+)?(?:\/\w+)?: (?:bind: )?address already in use/,
    (port) => `host port ${port} is taken by another program`,
  ],
  [/custom device "(.*?)": no such file/, (path) => `the device ${path} does not exist on this machine`],
  [
    /could not select device driver|failed to discover GPU|nvidia-container-cli/,
    () => 'it asks for a GPU, and Docker has none to give (is the NVIDIA Container Toolkit installed?)',
  ],
  [
    /exec: "(.*?)": (?:executable file not found|stat .*no such file)/,
    (command) => `the command ${command} was not found in the image`,
  ],
  [
    /exec: "(.*?)": (?:permission denied|is a directory)/,
    (command) => `the command ${command} is not executable`,
  ],
  [/bind source path does not exist: (.*)/, (path) => `the mount source ${path} does not exist`],
  [/unable to find user (.*?):/, (user) => `the image has no user ${user}`],
  [/No such image: (.*)/, (image) => `the image ${image} is not on this machine`],
  [/no command specified/i, () => 'neither the image nor the manifest gives a command'],
];

function inPlainWords(said: string): string {
  for (const [pattern, words] of PLAIN_WORDS) {
    const match = pattern.exec(said);
    if (match) return words(match[1] ?? '');
  }
  return said;
}

export function explained(what: string, error: unknown): unknown {
  return error instanceof EngineRefusal ? new Refused(`cannot ${what}: ${inPlainWords(error.said)}`) : error;
}
