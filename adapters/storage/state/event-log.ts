import { EventEmitter, once } from 'node:events';
import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { EventLog } from '../../../actors/ports/state.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import { parseStamped, refuseNewer } from './disk.ts';

const FORMAT = 1;
const LONGEST_MESSAGE = 4000;
const LONGEST_TAIL = 50;
const LONGEST_TAIL_LINE = 500;

export interface EventLogLimits {
  readonly keptEvents: number;
  /** Of each of the two files. */
  readonly fileBytes: number;
}

type Change = (event: AgentEvent) => AgentEvent;

export interface FileEventLog extends EventLog {
  /** Changes the events that it holds, also in each file whose text `concerns` it. Never throws. */
  revise(change: Change, concerns: (json: string) => boolean): void;
}

export const defaultEventLogLimits: EventLogLimits = { keptEvents: 2000, fileBytes: 2 * 1024 * 1024 };

/** The newest events, in memory and in two files that take turns. Without a disk, memory alone serves. */
export async function openEventLog(folder: string, limits = defaultEventLogLimits): Promise<FileEventLog> {
  const [olderPath, newerPath] = [join(folder, 'events.old.jsonl'), join(folder, 'events.jsonl')];
  const [older, newer] = await Promise.all([load(olderPath), load(newerPath)]);
  const kept = [...older.events, ...newer.events].slice(-limits.keptEvents);
  const arrivals = new EventEmitter().setMaxListeners(0);
  let forgotten = 0;
  let fileBytes = newer.bytes;
  let mayEndMidLine = fileBytes > 0;

  function store(event: AgentEvent): void {
    const line = `${mayEndMidLine ? '\n' : ''}${JSON.stringify({ version: FORMAT, event })}\n`;
    try {
      if (fileBytes >= limits.fileBytes) {
        fileBytes = 0;
        renameSync(newerPath, olderPath);
      }
      // Synchronous, so that the events that lead up to a crash are there afterwards.
      appendFileSync(newerPath, line, { mode: 0o600 });
      fileBytes += Buffer.byteLength(line);
      mayEndMidLine = false;
    } catch {
      mayEndMidLine = true;
    }
  }

  return {
    add(whole) {
      const event = shortened(whole);
      store(event);
      if (kept.push(event) > limits.keptEvents) {
        kept.shift();
        forgotten++;
      }
      arrivals.emit('event');
    },
    revise(change, concerns) {
      kept.splice(0, kept.length, ...kept.map(change));
      for (const path of [olderPath, newerPath]) reviseFile(path, change, concerns);
    },
    async *read({ follow }, signal) {
      const end = follow ? Infinity : forgotten + kept.length;
      for (let next = forgotten; next < end && !signal.aborted; ) {
        next = Math.max(next, forgotten);
        const event = kept[next - forgotten];
        if (event) {
          next++;
          yield event;
        } else await once(arrivals, 'event', { signal }).catch(() => {});
      }
    },
  };
}

/** Synchronous, so that no event is added in between. */
function reviseFile(path: string, change: Change, concerns: (json: string) => boolean): void {
  try {
    const before = readFileSync(path, 'utf8');
    if (!concerns(before)) return;
    const lines = before.split('\n').map((line) => {
      const entry: { version: number; event?: AgentEvent } | undefined = parseStamped(line);
      return entry?.event ? JSON.stringify({ ...entry, event: change(entry.event) }) : line;
    });
    writeFileSync(`${path}.unfinished`, lines.join('\n'), { mode: 0o600, flush: true });
    renameSync(`${path}.unfinished`, path);
  } catch {
    // There is no such file yet, or no room; readers are served from memory.
  }
}

async function load(path: string): Promise<{ events: AgentEvent[]; bytes: number }> {
  const contents = await readFile(path).catch(() => Buffer.alloc(0));
  const events: AgentEvent[] = [];
  for (const line of contents.toString().split('\n')) {
    const entry: { version: number; event?: AgentEvent } | undefined = parseStamped(line);
    if (entry) refuseNewer(path, entry.version, FORMAT);
    if (entry?.event) events.push(entry.event);
  }
  return { events, bytes: contents.length };
}

function shortened(event: AgentEvent): AgentEvent {
  const logTail = event.logTail?.slice(-LONGEST_TAIL).map((line) => line.slice(0, LONGEST_TAIL_LINE));
  return { ...event, message: event.message.slice(0, LONGEST_MESSAGE), ...(logTail && { logTail }) };
}
