/** A source's topic with its captures, and a sink's template. */
import { Refused } from '../../../machines/kit/errors.ts';
import { KEY_NAME, KEY_NAME_RULE } from '../../../machines/pipelines/values/traits.ts';
import type { Keys } from '../../../machines/pipelines/values/value.ts';
import { decode } from '../../../machines/template/bytes.ts';
import type { Piece } from '../../../machines/template/tracing.ts';

const LONGEST_BYTES = 65_535;
const CAPTURE = /^\{([^{}]*)\}$/;
const SHARED = /^\$share\/[^/]+\//;
/** Brokers hang up on a client that sends one of these in a topic. */
const FORBIDDEN = /[\p{Cc}\p{Noncharacter_Code_Point}]/u;
const ESCAPED = new RegExp(`[/+#%]|^\\$|${FORBIDDEN.source}`, 'gu');
const NO_CONTROL = 'must hold no line break or other control character';
const NO_WILDCARD = 'cannot hold "+" or "#", since a message goes to one topic';

function captureOf(level: string): string | undefined {
  return CAPTURE.exec(level)?.[1];
}

export function filterFault(topic: string): string | undefined {
  if (FORBIDDEN.test(topic)) return NO_CONTROL;
  const levels = topic.split('/');
  const names = levels.map(captureOf);
  for (const [index, level] of levels.entries()) {
    const name = names[index];
    if (name === undefined) {
      if (/[{}]/.test(level) || (level.length > 1 && /[+#]/.test(level)))
        return `has "${level}", but a {capture}, "+" or "#" must be a whole level, as in sensors/{id}/temp`;
      if (level === '#' && index < levels.length - 1) return 'can have "#" only as its last level';
    } else if (!KEY_NAME.test(name)) return `has the capture ${level}, whose name ${KEY_NAME_RULE}`;
    else if (names.indexOf(name) < index) return `has the capture ${level} twice`;
  }
  return undefined;
}

/** What to subscribe to. */
export function filterOf(topic: string): string {
  return topic
    .split('/')
    .map((level) => (captureOf(level) === undefined ? level : '+'))
    .join('/');
}

/** The captures, if a message's topic matches. */
export function keysIn(topic: string, received: string): Keys | undefined {
  const [wanted, levels] = [topic.replace(SHARED, '').split('/'), received.split('/')];
  const keys: Record<string, string> = {};
  for (const [index, pattern] of wanted.entries()) {
    if (pattern === '#') return keys;
    const [name, level] = [captureOf(pattern), levels[index]];
    if (level === undefined || (name === undefined && pattern !== '+' && pattern !== level)) return undefined;
    if (name !== undefined) keys[name] = level;
  }
  return levels.length === wanted.length ? keys : undefined;
}

/** What is wrong with its actions is found elsewhere. */
export function sinkTopicFault(template: string): string | undefined {
  const written = template.replace(/\{\{.*?\}\}/gs, '');
  if (/\{\w+\}/.test(written)) return 'is a template, so write a key as {{.keys.NAME}}';
  return /[+#]/.test(written) ? NO_WILDCARD : undefined;
}

/** Only what the author wrote or keeps as a secret has a meaning in the topic. In the rest it is percent-encoded. */
export function topicFrom(pieces: readonly Piece[]): string {
  const topic = pieces
    .map(({ text, origin }) =>
      origin === 'written' || origin === 'secret'
        ? decode(text)
        : decode(text).replace(ESCAPED, (character) => encodeURIComponent(character)),
    )
    .join('');
  const fault = faultOf(topic);
  if (fault !== undefined) throw new Refused(`the option "topic" ${fault}`);
  return topic;
}

function faultOf(topic: string): string | undefined {
  if (topic === '') return 'gives an empty topic';
  if (Buffer.byteLength(topic) > LONGEST_BYTES)
    return `gives more than MQTT's limit of ${LONGEST_BYTES} bytes`;
  if (FORBIDDEN.test(topic)) return NO_CONTROL;
  return /[+#]/.test(topic) ? NO_WILDCARD : undefined;
}
