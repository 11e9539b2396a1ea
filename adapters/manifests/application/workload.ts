import type {
  CronSchedule,
  Dependency,
  EnvVariable,
  ExecSpec,
  RestartPolicy,
} from '../../../machines/applications/spec.ts';
import { own } from '../../../machines/kit/own.ts';
import { byName } from '../../../machines/kit/sorting.ts';
import type { HealthCheck, Labels, Probe } from '../../../machines/workloads/workload.ts';
import { companionOf } from '../beside.ts';
import { parseEnvFile } from '../compose/load/env-file.ts';
import { decode } from '../decode.ts';
import { stated } from '../fields.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { WrittenHealthCheck, WrittenWorkload } from './schema.ts';

export function wordsOf(command: string | readonly string[] | undefined): readonly string[] {
  if (!command) return [];
  return typeof command === 'string' ? [command] : command;
}

/** What containers and host processes have in common. */
export function readWorkload(
  written: WrittenWorkload,
  path: Path,
  inherited: Labels,
  report: Report,
): ExecSpec {
  if (typeof written.command === 'string' && /^\S+\s+\S/.test(written.command)) {
    report.warn([...path, 'command'], 'is run as one word, spaces included; put its arguments under "args"');
  }
  return {
    name: written.name,
    args: [...wordsOf(written.command), ...written.args],
    env: readEnv(
      written.env,
      [...path, 'env'],
      { ...inherited, ...readEnvFiles(written, path, inherited, report) },
      report,
    ),
    restartPolicy: readRestartPolicy(
      { name: written.job || written.schedule ? 'no' : 'always', ...written.restartPolicy },
      [...path, 'restartPolicy'],
      report,
    ),
    healthCheck:
      written.healthCheck && readHealthCheck(written.healthCheck, [...path, 'healthCheck'], report),
    stopGraceMs: written.stopGracePeriod,
    ...stated({
      dependsOn: readDependencies(written.dependsOn),
      job: written.job || undefined,
      schedule: scheduleOf(written.schedule),
    }),
  };
}

export function scheduleOf(written: WrittenWorkload['schedule']): CronSchedule | undefined {
  return typeof written === 'string' ? { cron: written } : written;
}

function readDependencies(written: WrittenWorkload['dependsOn'] = []): Dependency[] {
  const pairs = Array.isArray(written)
    ? [...new Set(written)].map((name) => [name, 'started'] as const)
    : Object.entries(written);
  return pairs.map(([name, condition]) => ({ name, condition })).sort(byName);
}

function readEnvFiles({ envFile }: WrittenWorkload, path: Path, device: Labels, report: Report): Labels {
  const found = new Map<string, string>();
  const at = [...path, 'envFile'];
  for (const from of wordsOf(envFile)) {
    const file = companionOf(from, 'env', at, report);
    const decoded = file && decode(Buffer.from(file.base64, 'base64'));
    if (!decoded) continue;
    const read =
      'text' in decoded
        ? parseEnvFile(decoded.text, (name) => found.get(name) ?? own(device, name))
        : decoded;
    if ('message' in read) report.error(at, `${from}${read.line ? `:${read.line}` : ''}: ${read.message}`);
    else for (const [name, value] of read) found.set(name, value);
  }
  return Object.fromEntries(found);
}

function readEnv(
  written: WrittenWorkload['env'],
  path: Path,
  inherited: Labels,
  report: Report,
): EnvVariable[] {
  const given = new Map<string, EnvVariable>();
  written.forEach(({ name, value, fromSecret }, index) => {
    if (value && fromSecret) report.error([...path, index], 'has both "value" and "fromSecret"; keep one');
    if (value === undefined && !fromSecret) {
      report.warn([...path, index, 'value'], `has no value, so ${name} is empty`);
    }
    if (given.has(name)) report.warn([...path, index, 'name'], `${name} is set twice; the last one holds`);
    given.set(name, fromSecret ? { name, fromSecret } : { name, value: value ?? '' });
  });
  const device = Object.entries(inherited)
    .filter(([name]) => !given.has(name))
    .map(([name, value]) => ({ name, value }));
  // Order means nothing to a process, so it must not make a new version.
  return [...device.sort(byName), ...[...given.values()].sort(byName)];
}

function readRestartPolicy(
  { name = 'always', maximumRetryCount }: Partial<RestartPolicy>,
  path: Path,
  report: Report,
): RestartPolicy {
  if (!maximumRetryCount) return { name };
  if (name !== 'on-failure') report.error([...path, 'maximumRetryCount'], 'needs "name: on-failure"');
  return { name, maximumRetryCount };
}

function readHealthCheck(written: WrittenHealthCheck, path: Path, report: Report): HealthCheck | undefined {
  if (written.disable) return undefined;
  const probe = readProbe(written, path, report);
  const { interval: intervalMs, retries, startPeriod: startPeriodMs, timeout: timeoutMs } = written;
  return probe && { probe, intervalMs, retries, startPeriodMs, timeoutMs };
}

function readProbe(
  { command, http, tcp }: WrittenHealthCheck,
  path: Path,
  report: Report,
): Probe | undefined {
  if ([wordsOf(command).length, http, tcp].filter(Boolean).length !== 1) {
    return report.error(path, 'needs exactly one of "command", "http" and "tcp"');
  }
  if (tcp) return { kind: 'tcp', port: typeof tcp === 'number' ? tcp : tcp.port };
  if (!http) {
    // As in Docker's HEALTHCHECK, a line of text is for a shell.
    const isLine = typeof command === 'string' && /\s/.test(command);
    return { kind: 'command', command: isLine ? ['/bin/sh', '-c', command] : wordsOf(command) };
  }
  const target = typeof http === 'string' ? httpTarget(http) : http;
  if (!target) return report.error([...path, 'http'], 'must be {port, path}, or text such as 8080/healthz');
  if (!/^[!-~]*$/.test(target.path)) {
    return report.error([...path, 'http', 'path'], 'must be percent-encoded, without spaces');
  }
  return { kind: 'http', port: target.port, path: target.path.replace(/^\/?/, '/') };
}

function httpTarget(text: string): { port: number; path: string } | undefined {
  const local = /^(?:http:\/\/)?(?:localhost|127\.0\.0\.1)(?=[:/]|$)/;
  const match = /^(?::?(\d+))?(\/.*)?$/.exec(text.replace(local, ''));
  const port = Number(match?.[1] ?? 80);
  return match && port >= 1 && port <= 65535 ? { port, path: match[2] ?? '/' } : undefined;
}
