import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AgentIngress } from '../../actors/ports/agent.ts';
import type { LogLine } from '../../actors/ports/control.ts';
import type { Site, SiteReply, SiteRequest } from '../../actors/ports/site.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { traitsInFields } from '../../machines/pipelines/values/labelling.ts';
import type { Overview, Subject } from '../recorder/overview.ts';
import type { Recorder } from '../recorder/recorder.ts';
import { joined, newest, type Segment } from '../recorder/recordings.ts';
import type { Redactor } from '../redaction.ts';
import type { StatelyFeed } from '../stately.ts';
import { attachment, type Calls, json, jsonLines, parameter } from './replies.ts';
import { Downloads, siteOf } from './site.ts';
import { valueCalls } from './values.ts';

/** How much of the past a page is given when it connects. */
const HISTORY_BYTES = 4 * 1024 * 1024;
const LOG_LINES = 200;

export interface Live extends Subject {
  readonly drop: AgentIngress['drop'];
  readonly recorder: Recorder;
  readonly overview: Overview;
  readonly redactor: Redactor;
  /** The recorder's files, once they hold all that has happened. */
  readonly segments: () => Promise<Segment[]>;
  readonly stately: StatelyFeed | undefined;
}

/** The inspector of a running agent. */
export function liveSite(live: Live): Site {
  const { control, recorder, overview, redactor, stately } = live;
  const downloads = new Downloads();

  async function* stream(signal: AbortSignal): AsyncGenerator<string | Uint8Array> {
    const outlet = recorder.follow();
    const unwatch = overview.watch();
    const leave = (): void => recorder.release(outlet);
    signal.addEventListener('abort', leave);
    try {
      // The files and the outlet overlap. The page passes over frames that it has had.
      yield* joined(newest(await live.segments(), HISTORY_BYTES));
      if (!signal.aborted) for await (const { text } of outlet.chunks()) yield text;
    } finally {
      leave();
      unwatch();
    }
  }

  async function* everything(): AsyncGenerator<string | Uint8Array> {
    yield* joined(await live.segments());
    for (const text of recorder.present()) {
      yield text;
      await nextTurn();
    }
  }

  const action =
    (act: (request: SiteRequest) => Promise<unknown>) =>
    async (request: SiteRequest): Promise<SiteReply> => {
      const result = await act(request);
      overview.refreshSoon();
      return json(result);
    };
  const named = (request: SiteRequest): { name: string } => ({ name: parameter(request, 'name') });

  const calls: Calls = {
    ...valueCalls(live, redactor, downloads),
    ...(stately && { 'GET stately': ({ signal }) => jsonLines(stately.lines(signal)) }),
    'GET about': () => json({ live: true, stately: stately !== undefined }),
    'GET stream': ({ signal }) => jsonLines(stream(signal)),
    'GET context'(request) {
      const [run, id] = parameter(request, 'actor').split('.');
      return json(run === recorder.run ? recorder.context(Number(id)) : null);
    },
    async 'GET logs'(request) {
      const lines: LogLine[] = [];
      for await (const { source, line } of control.logs(
        { ...named(request), tail: LOG_LINES },
        request.signal,
      ))
        if (lines.push({ source, line: redactor.text(line) }) > LOG_LINES) lines.shift();
      return json(lines);
    },
    'POST export': () => downloads.offer(() => attachment(`troupe-${recorder.run}.jsonl`, everything())),
    'POST stop': action((request) => control.stop(named(request))),
    'POST start': action((request) => control.start(named(request))),
    'POST restart': action((request) => control.restart(named(request))),
    'POST retry': action((request) => control.retry({ id: parameter(request, 'id') })),
    'POST upload': action(async (request) => {
      const to = { pipeline: parameter(request, 'pipeline'), task: parameter(request, 'task') };
      const traits = traitsInFields(request.url.searchParams);
      return { id: await live.drop(to, { bytes: request.body(), ...traits }, request.signal) };
    }),
  };

  const site = siteOf(calls, downloads);
  return {
    ...site,
    serve: (request) =>
      site.serve(request).catch((error: unknown) => {
        const message = redactor.text(messageOf(error));
        if (message === messageOf(error)) throw error;
        throw new ([NotFound, Refused, Unavailable].find((kind) => error instanceof kind) ?? Error)(message);
      }),
  };
}
