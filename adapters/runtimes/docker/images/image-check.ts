import type { HealthCheck } from '../../../../machines/workloads/workload.ts';

/** The part of an image's configuration that `HEALTHCHECK` and `SHELL` write. Times are in nanoseconds. */
export interface CheckConfig {
  readonly Shell?: readonly string[] | null;
  readonly Healthcheck?: {
    readonly Test?: readonly string[] | null;
    readonly Interval?: number;
    readonly Timeout?: number;
    readonly StartPeriod?: number;
    readonly Retries?: number;
  } | null;
}

const ms = (nanoseconds = 0): number => Math.ceil(nanoseconds / 1e6);

/** The image's own check, with Docker's defaults for what is zero or missing. `HEALTHCHECK NONE` gives none. */
export function imageCheckOf({ Shell, Healthcheck }: CheckConfig): HealthCheck | undefined {
  const { Test, Interval, Timeout, StartPeriod, Retries } = Healthcheck ?? {};
  const [form, ...words] = Test ?? [];
  if ((form !== 'CMD' && form !== 'CMD-SHELL') || words.length === 0) return undefined;
  const shell = Shell?.length ? Shell : ['/bin/sh', '-c'];
  return {
    probe: { kind: 'command', command: form === 'CMD' ? words : [...shell, ...words] },
    intervalMs: ms(Interval) || 30_000,
    timeoutMs: ms(Timeout) || 30_000,
    retries: Retries || 3,
    startPeriodMs: ms(StartPeriod),
  };
}
