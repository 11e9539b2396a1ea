import { isIPv4 } from 'node:net';
import { InvalidArgumentError } from 'commander';
import type { OutputChoice } from '../../../actors/ports/control.ts';
import type { Address } from '../../../actors/ports/runtime.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import { traitsInFields } from '../../../machines/pipelines/values/labelling.ts';
import type { Keys, OutputAddress, TaskAddress, Traits } from '../../../machines/pipelines/values/value.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { parseDuration } from '../../shared/units.ts';

function invalid(expected: string): never {
  throw new InvalidArgumentError(`Expected ${expected}.`);
}

export function outputChoice(text: string): OutputChoice {
  const [pipeline, task, output, ...more] = text.split('/');
  return pipeline && task && output !== '' && more.length === 0
    ? { pipeline, task, output }
    : invalid('PIPELINE/TASK/OUTPUT, or PIPELINE/TASK for a task with one output');
}

export function outputAddress(text: string): OutputAddress {
  const [pipeline, task, output, ...more] = text.split('/');
  return pipeline && task && output && more.length === 0
    ? { pipeline, task, output }
    : invalid('PIPELINE/TASK/OUTPUT');
}

export function taskAddress(text: string): TaskAddress {
  const [pipeline, task, ...more] = text.split('/');
  return pipeline && task && more.length === 0 ? { pipeline, task } : invalid('PIPELINE/TASK');
}

/** Without a host it is loopback, never every interface. */
export function listenAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:(?:\[([^\]]+)\]|([^:]*)):)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) invalid('HOST:PORT, such as 127.0.0.1:7420');
  return { host: bracketed || plain || '127.0.0.1', port: Number(port) };
}

export function hostAndPort(text: string): string {
  const [, port] = /^(?:\[[\da-f:.]+\]|[\w.-]+):(\d{1,5})$/i.exec(text) ?? [];
  return Number(port) > 0 && Number(port) <= 65_535
    ? text
    : invalid('HOST:PORT, such as hub.example.com:7421');
}

/** A shared network takes a /24, so no range may be smaller. */
export function subnetPools(text: string, earlier: readonly string[] = []): string[] {
  const ranges = text.split(',');
  const isPool = (range: string): boolean => isIPv4(/^(.*)\/(?:[89]|1\d|2[0-4])$/.exec(range)?.[1] ?? '');
  return ranges.every(isPool)
    ? [...earlier, ...ranges]
    : invalid('an IPv4 range from /8 to /24, such as 10.99.0.0/16');
}

export function wholeNumber(least: number): (text: string) => number {
  return (text) =>
    /^\d{1,15}$/.test(text) && Number(text) >= least ? Number(text) : invalid(`a whole number from ${least}`);
}

/** `KB` is 1,000 bytes; `K` and `KiB` are 1,024. */
export function byteSize(text: string): number {
  const [, amount, prefix = '', suffix] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])(ib?|b)?|b)?$/.exec(text.toLowerCase()) ?? [];
  const bytes = Math.floor(
    Number(amount) * (suffix === 'b' ? 1000 : 1024) ** ['', 'k', 'm', 'g', 't'].indexOf(prefix),
  );
  return Number.isSafeInteger(bytes) && bytes > 0 ? bytes : invalid('a size such as 500MB or 2GiB');
}

export function duration(text: string): number {
  const [, amount, unit = 's'] = /^(\d+(?:\.\d+)?)(ms|s|m|h)?$/.exec(text) ?? [];
  const ms = Math.ceil(Number(amount) * ({ ms: 1, s: 1000, m: 60_000, h: 3_600_000 }[unit] ?? 0));
  return ms > 0 && ms < 2 ** 31 ? ms : invalid('a duration such as 90s or 5m, of at most 24 days');
}

/** A time, or how long ago it was. In ISO 8601. */
export function pastTime(text: string): string {
  const ms = /^\d{4}-\d\d-\d\d/.test(text)
    ? Date.parse(text)
    : Date.now() - (parseDuration(text) ?? Number.NaN);
  return ms >= 0
    ? new Date(ms).toISOString()
    : invalid('a time such as 2030-01-31T08:00:00Z, or an age such as 10m');
}

export function label(text: string, earlier: Labels = {}): Labels {
  const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  return key === undefined ? invalid('KEY=VALUE') : { ...earlier, [key]: value };
}

function traitsIn(fields: readonly [string, string][]): Traits {
  try {
    return traitsInFields(fields);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error).replace(/^./, (first) => first.toUpperCase())}.`);
  }
}

export function valueKey(text: string, earlier: Keys = {}): Keys {
  const pairs = [...Object.entries(earlier), ...Object.entries(label(text))];
  return traitsIn(pairs.map(([key, value]) => [`key.${key}`, value])).keys ?? {};
}

export function eventTime(text: string): string | undefined {
  return traitsIn([['time', nonEmpty(text)]]).time;
}

export function several(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function nonEmpty(text: string): string {
  return text || invalid('some text');
}
