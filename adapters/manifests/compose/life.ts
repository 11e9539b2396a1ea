/** When a service is healthy, and when it is restarted. */
import type { ContainerSpec, RestartPolicy } from '../../../machines/applications/spec.ts';
import { stated } from '../fields.ts';
import type { ComposeService } from './model.ts';
import type { ServiceAtHand } from './service.ts';

const ENGINE_DEFAULTS = { intervalMs: 30_000, timeoutMs: 30_000, retries: 3, startPeriodMs: 0 };
const CONDITIONS = new Map([
  ['none', 'no'],
  ['any', 'always'],
]);
const POLICIES = ['no', 'always', 'unless-stopped', 'on-failure'] as const;

export function healthOf({
  healthcheck = {},
}: ComposeService): Pick<ContainerSpec, 'healthCheck' | 'imageCheck' | 'ignoresImageCheck'> {
  const {
    test: [form, ...words] = [],
    disable,
    interval,
    timeout,
    retries,
    start_period,
    start_interval,
  } = healthcheck;
  if (disable || form === 'NONE') return { ignoresImageCheck: true };
  const timing = stated({
    intervalMs: interval,
    timeoutMs: timeout,
    retries,
    startPeriodMs: start_period,
    startIntervalMs: start_interval,
  });
  if (words.length === 0) return stated({ imageCheck: timing });
  const command = form === 'CMD' ? words : ['/bin/sh', '-c', ...words];
  return { healthCheck: { probe: { kind: 'command', command }, ...ENGINE_DEFAULTS, ...timing } };
}

export function restartPolicyOf({
  service: { restart, deploy },
  path,
  report,
}: ServiceAtHand): RestartPolicy {
  const { condition = 'any', max_attempts } = deploy?.restart_policy ?? {};
  const [word, count] = deploy?.restart_policy
    ? [CONDITIONS.get(condition) ?? condition, max_attempts]
    : (restart || 'no').split(':');
  const name = POLICIES.find((each) => each === word);
  const maximumRetryCount = Number(count ?? 0);
  if (name && maximumRetryCount === 0) return { name };
  if (name === 'on-failure' && Number.isInteger(maximumRetryCount) && maximumRetryCount > 0)
    return { name, maximumRetryCount };
  const field = deploy?.restart_policy ? ['deploy', 'restart_policy'] : ['restart'];
  report.error(
    [...path, ...field],
    'must be no, always, unless-stopped or on-failure, and only the last takes a count',
  );
  return { name: 'no' };
}
