import { EventEmitter, once } from 'node:events';
import { appendFileSync, renameSync } from 'node:fs';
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

export const defaultEventLogLimits: EventLogLimits = { keptEvents: 2000, fileBytes: 2 * 1024 * 1024 };

/** The newest events, in memory and in two files that take turns. Without a disk, memory alone serves. */
export async function openEventLog(folder: string, limits = defaultEventLogLimits): Promise<EventLog> {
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
