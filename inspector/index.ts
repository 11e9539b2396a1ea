import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { InspectionEvent } from 'xstate';
import type { AgentIngress } from '../actors/ports/agent.ts';
import type { Site } from '../actors/ports/site.ts';
import type { AgentEvent, Notice } from '../machines/kit/events.ts';
import { certain } from '../machines/kit/invariant.ts';
import { Overview, type Subject } from './recorder/overview.ts';
import { Recorder } from './recorder/recorder.ts';
import { RECORDER_FOLDER, type Segment, segmentsIn } from './recorder/recordings.ts';
import { growingFile, RecordingWriter, rotatingFiles } from './recorder/writers.ts';
import { Trends } from './recorder/trends.ts';
import { Redactor } from './redaction.ts';
import type { Live } from './server/agent.ts';
import { tokenFor } from './server/site.ts';
import type { InspectorSettings } from './settings.ts';

export { learningFromStore, learningFromUse } from './secrets.ts';
export { defaultInspectorSettings } from './settings.ts';

/** A disk that hangs holds up neither a page nor the agent's end for longer. */
const DISK_PATIENCE_MS = 2000;

export interface InspectorOptions {
  readonly agentName: string;
  readonly stateDir: string;
  readonly settings: InspectorSettings;
  readonly report: (notice: Notice) => void;
  /** What `troupe doctor` prints, for a support bundle. */
  readonly doctor?: () => Promise<string>;
  /** A file that also gets the recording, without a bound. */
  readonly record?: string;
  /** Offers the page that frames Stately's. */
  readonly stately?: boolean;
  /** A WebSocket server that gets the Stately stream. */
  readonly statelyUrl?: string;
}

export interface Inspector {
  readonly redactor: Redactor;
  /** For XState's `inspect` option. */
  readonly observe: (event: InspectionEvent) => void;
  /** Hears each of the agent's events, and records those above `debug`. */
  note(event: AgentEvent): void;
  /** Starts to record this agent, and gives the pages that show it. */
  attach(subject: Subject & Pick<AgentIngress, 'drop'>): Site;
  /** A support bundle of the agent that is attached. */
  readonly bundle: (signal: AbortSignal) => AsyncIterable<Uint8Array>;
  close(): Promise<void>;
}

async function patiently(work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  const deadline = sleep(DISK_PATIENCE_MS, undefined, { signal: done.signal });
  await Promise.race([work, deadline]).finally(() => done.abort());
}

/** Makes the flight recorder. What serves the pages is loaded when one is first asked for. */
export async function openInspector(options: InspectorOptions): Promise<Inspector> {
  const { agentName, settings } = options;
  const warn = (message: string): void => options.report({ type: 'recorder.failed', level: 'warn', message });
  const redactor = new Redactor();
  let overview: Overview | undefined;
  const recorder = new Recorder({
    agentName,
    redactor,
    settings,
    onActivity: () => overview?.refreshSoon(),
    onFault: (message) => warn(`the recorder has stopped: ${message}`),
  });

  const copy = options.record === undefined ? undefined : await growingFile(options.record);
  const wantsFeed = options.stately === true || options.statelyUrl !== undefined;
  const feed = wantsFeed
    ? new (await import('./stately.ts')).StatelyFeed(recorder.tracker, redactor)
    : undefined;
  if (options.statelyUrl !== undefined) feed?.dial(options.statelyUrl);

  const folder = join(options.stateDir, RECORDER_FOLDER);
  const trends = new Trends();
  let writers: RecordingWriter[] = [];
  let attached: Live | undefined;

  return {
    redactor,
    observe: feed
      ? (event) => {
          recorder.observe(event);
          feed.observe(event);
        }
      : recorder.observe,
    note(event) {
      if (event.level === 'debug') trends.hear(event);
      else recorder.note(event);
    },
    async *bundle(signal) {
      yield* (await import('./bundle/live.ts')).liveBundle(certain(attached), signal);
    },
    attach(subject) {
      const toDisk = new RecordingWriter(recorder.follow(), rotatingFiles(folder, settings), warn);
      writers = copy ? [toDisk, new RecordingWriter(recorder.follow(), copy, warn)] : [toDisk];
      function segments(): Promise<Segment[]> {
        recorder.flush();
        return patiently(toDisk.drained())
          .then(() => redactor.scrubbed)
          .then(() => segmentsIn(folder));
      }
      overview = new Overview(subject, recorder, trends, settings);
      const stately = options.stately ? feed : undefined;
      const { doctor } = options;
      const live = {
        ...subject,
        recorder,
        overview,
        redactor,
        trends,
        segments,
        stately,
        doctor,
        secretsLearnt: 0,
      };
      attached = live;
      redactor.follow(() => {
        live.secretsLearnt += 1;
        return patiently(Promise.all(writers.map((writer) => writer.scrub(redactor))));
      });
      let site: Promise<Site> | undefined;
      return {
        tokenFor,
        async serve(request) {
          site ??= import('./server/live.ts').then(({ liveSite }) => liveSite(live));
          return (await site).serve(request);
        },
      };
    },
    close() {
      overview?.close();
      feed?.close();
      recorder.close();
      return patiently(Promise.all(writers.map(({ done }) => done)));
    },
  };
}
