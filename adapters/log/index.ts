import pino from 'pino';
import type { AgentEvent } from '../../machines/kit/events.ts';
import { describeEvent } from '../shared/terminal.ts';

/** What a reader that has stalled may leave unread before further lines are dropped. */
const LONGEST_QUEUE_BYTES = 4 * 1024 * 1024;

const COLOURS = { debug: 2, info: undefined, warn: 33, error: 31 };

export interface LogOptions {
  readonly level?: AgentEvent['level'];
  readonly stream?: NodeJS.WritableStream & {
    readonly isTTY?: boolean;
    readonly writableLength: number;
    hasColors?(): boolean;
  };
}

/** The agent's log: readable lines on a terminal, and JSON lines elsewhere. A lost reader stops nothing. */
export function createLog({
  level = 'info',
  stream = process.stderr,
}: LogOptions = {}): (event: AgentEvent) => void {
  stream.on('error', () => {});
  // Node asks NO_COLOR and TERM.
  const hasColour = stream.hasColors?.() === true;
  function readable(event: AgentEvent): string {
    const colour = hasColour && COLOURS[event.level];
    return colour ? `\x1b[${colour}m${describeEvent(event)}\x1b[0m\n` : `${describeEvent(event)}\n`;
  }
  const logger = pino(
    {
      level,
      base: null,
      timestamp: false,
      messageKey: 'message',
      formatters: { level: (label) => ({ level: label }) },
    },
    {
      write(line) {
        if (stream.writableLength > LONGEST_QUEUE_BYTES) return;
        try {
          stream.write(stream.isTTY ? readable(JSON.parse(line) as AgentEvent) : line);
        } catch {
          // A log file on a full disk throws here.
        }
      },
    },
  );
  return ({ level, message, time, ...details }) => logger[level]({ time, ...details }, message);
}
