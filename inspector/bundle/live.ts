import { fleetTroubles } from '../../actors/ports/fleet-troubles.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import type { FailureEntry, OverviewEntry } from '../format.ts';
import { cleanEvent, cleanFailure } from '../recorder/cleaning.ts';
import { failureEntryOf } from '../recorder/pipeline-entry.ts';
import { type Live, logTailOf, wholeRecording } from '../server/agent.ts';
import { withoutSecrets } from '../server/fleet.ts';
import { type BundleFile, packed } from './archive.ts';
import { asJsonFile, commonFiles, logFileOf, logText, strictRedactor } from './contents.ts';

const FAILURES_OF_A_TASK = 200;
const LOGS_AT_ONCE = 8;
/** After this long the remaining logs are left out, and listed. */
const LOGS_MS = 30_000;

interface WantedLog {
  readonly file: string;
  readonly query: { readonly name: string; readonly previous?: true };
  readonly isTroubled: boolean;
}

function logsOf(entry: OverviewEntry): WantedLog[] {
  const { name } = entry;
  if (entry.kind === 'error' || entry.kind === 'fleet') return [];
  if (entry.kind === 'pipeline')
    return entry.tasks.map((task) => ({
      file: logFileOf(name, task.name),
      query: { name: `${name}/${task.name}` },
      isTroubled: task.reason !== '',
    }));
  const isTroubled = entry.reason !== '' || entry.crashes !== undefined;
  const previous = {
    file: `previous-${logFileOf(name)}`,
    query: { name, previous: true },
    isTroubled,
  } as const;
  return [
    { file: logFileOf(name), query: { name }, isTroubled },
    ...(isTroubled || entry.restarts > 0 ? [previous] : []),
  ];
}

async function* logFiles(live: Live, missing: string[], signal: AbortSignal): AsyncGenerator<BundleFile> {
  const wanted = [...live.recorder.entries.values()].flatMap(logsOf);
  wanted.sort((a, b) => Number(b.isTroubled) - Number(a.isTroubled));
  for (const endsAt = performance.now() + LOGS_MS; wanted.length > 0 && performance.now() < endsAt; ) {
    signal.throwIfAborted();
    const reading = wanted.splice(0, LOGS_AT_ONCE).map(async ({ file, query }): Promise<BundleFile[]> => {
      try {
        return [[file, logText(await logTailOf(live, query))]];
      } catch (error) {
        missing.push(`${file}: ${messageOf(error)}`);
        return [];
      }
    });
    yield* (await Promise.all(reading)).flat();
  }
  missing.push(...wanted.map(({ file }) => `${file}: reading the logs took too long`));
}

async function failuresOf(live: Live, missing: string[], signal: AbortSignal): Promise<FailureEntry[]> {
  const failing = [...live.recorder.entries.values()].flatMap((entry) =>
    entry.kind === 'pipeline'
      ? entry.tasks.flatMap(({ name, failed }) => (failed > 0 ? { pipeline: entry.name, task: name } : []))
      : [],
  );
  const failures: FailureEntry[] = [];
  for (const address of failing) {
    const most = failures.length + FAILURES_OF_A_TASK;
    try {
      for await (const snapshot of live.insight.setAside(address, signal))
        if (failures.push(cleanFailure(live.redactor, failureEntryOf(snapshot))) === most) break;
    } catch (error) {
      missing.push(`the failures of ${address.pipeline}/${address.task}: ${messageOf(error)}`);
    }
  }
  return failures;
}

async function* filesOf(agent: Live, signal: AbortSignal): AsyncGenerator<BundleFile> {
  await agent.overview.refresh();
  const manifests = agent.insight.manifests();
  const live = { ...agent, redactor: strictRedactor(agent.redactor, manifests) };
  const { redactor, doctor } = live;
  const origin = 'A support bundle of a running agent.';
  yield* commonFiles({ origin, redactor, recording: wholeRecording(live), manifests, doctor });
  let events = '';
  for await (const event of live.control.events({}, signal))
    events += `${JSON.stringify(cleanEvent(redactor, event))}\n`;
  yield ['events.jsonl', events];
  const missing: string[] = [];
  yield ['failures.json', asJsonFile(await failuresOf(live, missing, signal))];
  if (live.fleet !== undefined) {
    const status = await live.control
      .fleetStatus({ fleet: live.fleet }, signal)
      .catch((error: unknown) => void missing.push(`fleet.json: ${messageOf(error)}`));
    if (status)
      yield [
        'fleet.json',
        asJsonFile(withoutSecrets(redactor, { troubles: fleetTroubles(status), ...status })),
      ];
  }
  yield* logFiles(live, missing, signal);
  if (missing.length > 0) yield ['missing.txt', missing.map((line) => `${redactor.text(line)}\n`).join('')];
}

/** A part that cannot be read is named in `missing.txt`, and the rest is still there. */
export function liveBundle(live: Live, signal: AbortSignal): AsyncIterable<Uint8Array> {
  return packed(filesOf(live, signal));
}
