import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AgentIngress } from '../../actors/ports/agent.ts';
import type { LogLine, LogQuery } from '../../actors/ports/control.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { Overview, Subject } from '../recorder/overview.ts';
import type { Recorder } from '../recorder/recorder.ts';
import { joined, type Segment } from '../recorder/recordings.ts';
import type { Trends } from '../recorder/trends.ts';
import type { Redactor } from '../redaction.ts';
import type { StatelyFeed } from '../stately.ts';

const LOG_LINES = 200;
/** A call that waits for a frozen engine must not keep one of the browser's few connections. */
const ENGINE_MS = 4000;

/** A running agent, as the pages and the support bundle see it. */
export interface Live extends Subject {
  readonly drop: AgentIngress['drop'];
  readonly recorder: Recorder;
  readonly overview: Overview;
  readonly redactor: Redactor;
  readonly trends: Trends;
  /** The recorder's files, once they hold all that has happened. */
  readonly segments: () => Promise<Segment[]>;
  readonly stately: StatelyFeed | undefined;
  readonly doctor: (() => Promise<string>) | undefined;
  readonly secretsLearnt: number;
}

/** The recorder's files, and then every live actor's context. */
export async function* wholeRecording({ segments, recorder }: Live): AsyncGenerator<string | Uint8Array> {
  yield* joined(await segments());
  for (const text of recorder.present()) {
    yield text;
    await nextTurn();
  }
}

export async function askEngine<T>(ask: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const deadline = AbortSignal.timeout(ENGINE_MS);
  const answer = await ask(deadline).catch((error: unknown) => {
    if (!deadline.aborted) throw error;
  });
  if (deadline.aborted) throw new Unavailable('the runtime does not answer');
  return answer as T;
}

export function logTailOf(
  { control, redactor }: Pick<Live, 'control' | 'redactor'>,
  query: LogQuery & { readonly name: string },
): Promise<LogLine[]> {
  return askEngine(async (signal) => {
    const lines: LogLine[] = [];
    for await (const { source, line } of control.logs({ ...query, tail: LOG_LINES }, signal))
      if (lines.push({ source, line: redactor.text(line) }) > LOG_LINES) lines.shift();
    return lines;
  });
}
