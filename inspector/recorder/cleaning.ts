/** Takes secrets out of the free text in a frame's parts. Names and states stay, since the page goes by them. */
import type { AgentEvent } from '../../machines/kit/events.ts';
import type { Remark } from '../../machines/applications/application/status.ts';
import type { Keys } from '../../machines/pipelines/values/value.ts';
import type { EntryChange, FailureEntry, Frame, OverviewEntry, StepError } from '../format.ts';
import type { Redactor } from '../redaction.ts';

function cleanRemark<T extends Remark>(redactor: Redactor, remark: T): T {
  const { reason, advice, logTail } = remark;
  return {
    ...remark,
    reason: redactor.text(reason),
    advice: advice && redactor.text(advice),
    logTail: logTail && redactor.lines(logTail),
  };
}

export function cleanTexts(redactor: Redactor, texts: Keys): Keys {
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, redactor.text(text)]));
}

export function cleanFailure(redactor: Redactor, failure: FailureEntry): FailureEntry {
  const { names, keys } = failure;
  return {
    ...cleanRemark(redactor, failure),
    names: names && cleanTexts(redactor, names),
    keys: keys && cleanTexts(redactor, keys),
  };
}

function cleanEntry(redactor: Redactor, entry: OverviewEntry): OverviewEntry {
  const clean = <T extends Remark>(remark: T): T => cleanRemark(redactor, remark);
  switch (entry.kind) {
    case 'application':
      return { ...clean(entry), why: entry.why.map(clean), crashes: entry.crashes && clean(entry.crashes) };
    case 'pipeline': {
      const failures = entry.failures.map((failure) => cleanFailure(redactor, failure));
      return { ...entry, tasks: entry.tasks.map(clean), why: entry.why.map(clean), failures };
    }
    case 'fleet':
      return { ...entry, why: entry.why.map(clean) };
    case 'error':
      return { ...entry, name: redactor.text(entry.name), messages: redactor.lines(entry.messages) };
  }
}

export function cleanChange(redactor: Redactor, [key, entry, ...index]: EntryChange): EntryChange {
  // A source's name is an address.
  return [
    key.startsWith('error:') ? redactor.text(key) : key,
    entry && cleanEntry(redactor, entry),
    ...index,
  ];
}

export function cleanError(redactor: Redactor, [index, message, logTail]: StepError): StepError {
  const text = redactor.text(message, 400);
  return logTail?.length ? [index, text, redactor.lines(logTail)] : [index, text];
}

export function cleanEvent(redactor: Redactor, event: AgentEvent): AgentEvent {
  const { message, logTail } = event;
  return { ...event, message: redactor.text(message), logTail: logTail && redactor.lines(logTail) };
}

function cleanData(redactor: Redactor, data: unknown): unknown {
  if (typeof data === 'string') return redactor.withoutSecrets(data);
  if (typeof data !== 'object' || data === null) return data;
  if (Array.isArray(data)) return data.map((item) => cleanData(redactor, item));
  return Object.fromEntries(
    Object.entries(data).map(([key, part]) => [redactor.withoutSecrets(key), cleanData(redactor, part)]),
  );
}

/** For a frame that was written before a secret was known. */
export function cleanFrame(redactor: Redactor, frame: Frame): Frame {
  return {
    ...frame,
    errors: frame.errors?.map((error) => cleanError(redactor, error)),
    contexts: frame.contexts?.map(([actor, context]) => [actor, cleanData(redactor, context)]),
    entries: frame.entries?.map((change) => cleanChange(redactor, change)),
    events: frame.events?.map((event) => cleanEvent(redactor, event)),
  };
}
