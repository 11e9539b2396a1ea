import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { InspectionEvent } from 'xstate';
import type { AgentIngress } from '../actors/ports/agent.ts';
import type { Site } from '../actors/ports/site.ts';
import type { AgentEvent, Notice } from '../machines/kit/events.ts';
import { Overview, type Subject } from './recorder/overview.ts';
import { Recorder } from './recorder/recorder.ts';
import { RECORDER_FOLDER, type Segment, segmentsIn } from './recorder/recordings.ts';
import { growingFile, rotatingFiles, writeOut } from './recorder/writers.ts';
import { Redactor } from './redaction.ts';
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
  /** Records one of the agent's events. */
  note(event: AgentEvent): void;
  /** Starts to record this agent, and gives the pages that show it. */
  attach(subject: Subject & Pick<AgentIngress, 'drop'>): Site;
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
  let writing: Promise<unknown> = Promise.resolve();

  return {
    redactor,
    observe: feed
      ? (event) => {
          recorder.observe(event);
          feed.observe(event);
        }
      : recorder.observe,
    note: (event) => recorder.note(event),
    attach(subject) {
      const toDisk = recorder.follow();
      writing = Promise.all([
        writeOut(toDisk, rotatingFiles(folder, settings), warn),
        copy && writeOut(recorder.follow(), copy, warn),
      ]);
      const segments = (): Promise<Segment[]> => patiently(toDisk.drained()).then(() => segmentsIn(folder));
      overview = new Overview(subject, recorder, redactor, settings);
      const stately = options.stately ? feed : undefined;
      const live = { ...subject, recorder, overview, redactor, segments, stately };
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
      return patiently(writing);
    },
  };
}
