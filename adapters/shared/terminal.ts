import type { AgentEvent } from '../../machines/kit/events.ts';

/** Control characters but tab, and the marks that reorder text. */
const UNSAFE = /[^\P{Cc}\t]|[\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** One line of someone else's text, with whatever a terminal would obey spelled out as in JSON. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** An event for people: a line, with its log tail indented below. */
export function describeEvent(event: AgentEvent): string {
  const subject = [event.application, event.container, event.pipeline, event.task].filter(Boolean).join('/');
  const named = subject && !event.message.startsWith(`${subject}: `) ? ` ${subject}` : '';
  const head = `${event.time} ${event.level.toUpperCase().padEnd(5)} ${event.type}${named}: ${event.message}`;
  return [head, ...(event.logTail ?? []).map((line) => `    | ${line}`)].map(printable).join('\n');
}
