/** The files that every support bundle has, whether or not an agent runs. */
import { createRequire } from 'node:module';
import { arch, release, type } from 'node:os';
import { text } from 'node:stream/consumers';
import type { Explanation, LogLine } from '../../actors/ports/control.ts';
import type { Written } from '../../machines/desired/catalog.ts';
import { passwordsOf } from '../../machines/desired/passwords.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import type { Frame, OverviewEntry } from '../format.ts';
import { scrubbed } from '../recorder/scrubbing.ts';
import type { Redactor, SampleLimits } from '../redaction.ts';
import { type BundleFile, RECORDING } from './archive.ts';

const WHOLE: SampleLimits = { depth: 20, items: 1000, values: 100_000 };
const PASSWORD_NAME = /pass|pwd|secret|token|credential|authorization|(^|_|api|access)key$/i;
/** These say where a secret is. */
const REFERENCE_NAME = /fromSecret|_FILE$|^secrets$/i;
const SHORTEST_PASSWORD = 6;

export interface BundleSources {
  /** Who made it, and how. */
  readonly origin: string;
  readonly redactor: Redactor;
  readonly recording: AsyncIterable<string | Uint8Array>;
  readonly manifests: readonly Written[];
  readonly doctor: (() => Promise<string>) | undefined;
}

function* passwordsIn(value: unknown, name = ''): Generator<string> {
  if (REFERENCE_NAME.test(name)) return;
  if (typeof value === 'string' && PASSWORD_NAME.test(name) && value.length >= SHORTEST_PASSWORD) yield value;
  if (typeof value !== 'object' || value === null) return;
  const variable = String((value as { name?: string }).name);
  for (const [key, part] of Object.entries(value)) yield* passwordsIn(part, key === 'value' ? variable : key);
}

/** A bundle leaves the device, so what a manifest only calls a password is taken out of its logs too. */
export function strictRedactor(known: Redactor, manifests: readonly Written[]): Redactor {
  const redactor = known.copy();
  for (const { spec } of manifests)
    for (const password of [...Object.values(passwordsOf(spec)), ...passwordsIn(spec)])
      redactor.learn(password);
  return redactor;
}

export function logFileOf(name: string, part?: string): string {
  return `logs/${[name, part].flatMap((each) => (each ? encodeURIComponent(each) : [])).join('/')}.log`;
}

export function logText(lines: readonly LogLine[]): string {
  return lines.map(({ source, line }) => `${source} | ${line}\n`).join('');
}

export function logLinesIn(log: string): LogLine[] {
  return [...log.matchAll(/^(.*?) \| (.*)$/gm)].map(([, source = '', line = '']) => ({ source, line }));
}

/** What the overview showed when the recording ended. */
function lastEntriesIn(recording: string): OverviewEntry[] {
  const entries = new Map<string, OverviewEntry | null>();
  const lines = recording.split('\n');
  for (const line of lines.slice(
    Math.max(
      0,
      lines.findLastIndex((each) => /^{"seq":\d+,"time":\d+,"whole":true.*}$/.test(each)),
    ),
  )) {
    try {
      for (const [key, entry] of (JSON.parse(line) as Frame).entries ?? []) entries.set(key, entry);
    } catch {
      // A crash tears the last line.
    }
  }
  return [...entries.values()].flatMap((entry) => entry ?? []);
}

function explanationsIn(entry: OverviewEntry): readonly Explanation[] {
  const { name } = entry;
  if (entry.kind === 'error') return entry.messages.map((reason) => ({ name, state: 'invalid', reason }));
  if (entry.kind !== 'application') return entry.why;
  const { crashes, state, reason, why } = entry;
  const all = why.length > 0 ? why : [{ name, state, reason }];
  const isTold = !crashes || all.some((each) => each.reason.includes(crashes.reason));
  return isTold
    ? all
    : [...all, { ...crashes, name, state, reason: `before its last restart, ${crashes.reason}` }];
}

function whyText(entries: readonly OverviewEntry[]): string {
  const lines = entries
    .flatMap(explanationsIn)
    .flatMap(({ name, state, reason, advice, logTail = [] }) => [
      `${name}: ${state}`,
      `  ${reason}`,
      ...logTail.map((line) => `    | ${line}`),
      ...(advice ? [`  ${advice}`] : []),
    ]);
  return lines.map((line) => `${line}\n`).join('');
}

export const asJsonFile = (value: unknown): string => `${JSON.stringify(value, undefined, 2)}\n`;

export async function* commonFiles(sources: BundleSources): AsyncGenerator<BundleFile> {
  const { origin, redactor, manifests, doctor } = sources;
  const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string };
  const about = [
    redactor.text(origin),
    `Made at ${new Date().toISOString()} by Troupe ${version}, on Node ${process.version} and ${type()} ${release()} ${arch()}.`,
    'Open it with "troupe inspect FILE". That needs no agent.',
  ];
  yield ['about.txt', `${about.join('\n')}\n`];
  const recording = await text(scrubbed(sources.recording, redactor));
  const entries = lastEntriesIn(recording);
  yield ['why.txt', whyText(entries)];
  yield ['status.json', asJsonFile(entries)];
  yield [RECORDING, recording];
  if (doctor) yield ['doctor.txt', redactor.text(await doctor().catch(messageOf), Infinity)];
  const taken = new Map<string, number>();
  for (const { file, line, spec } of manifests) {
    // Executors of two namespaces may share a name.
    const name = `${spec.kind.toLowerCase()}-${encodeURIComponent(spec.name)}`;
    const count = (taken.get(name) ?? 0) + 1;
    taken.set(name, count);
    const shown = { file: redactor.text(file), line, manifest: redactor.summary(spec, WHOLE) };
    yield [`manifests/${name}${count > 1 ? `.${count}` : ''}.json`, asJsonFile(shown)];
  }
}
