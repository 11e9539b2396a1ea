import type { Notice } from '../../kit/events.ts';
import type { RunRecord, TaskAddress } from '../values/value.ts';
import type { Failure } from './ledger.ts';

export function taskNotice({ pipeline, task }: TaskAddress, notice: Notice): Notice {
  return { pipeline, task, ...notice, message: `${pipeline}/${task}: ${notice.message}` };
}

export function failureNotice(address: TaskAddress, type: string, what: string, failure: Failure): Notice {
  const { reason, exitCode, logTail } = failure;
  return taskNotice(address, {
    type,
    level: type === 'snapshot.failed' ? 'error' : 'warn',
    message: `${what}: ${reason}`,
    ...(exitCode === undefined ? {} : { exitCode }),
    ...(logTail.length === 0 ? {} : { logTail }),
  });
}

export function setAsideNotice(address: TaskAddress, number: number, failure: Failure): Notice {
  return failureNotice(address, 'snapshot.failed', `snapshot ${number} is set aside`, failure);
}

export function successNotice(address: TaskAddress, number: number, run: RunRecord): Notice {
  const { startedAt, finishedAt, cached } = run;
  return taskNotice(address, {
    type: 'snapshot.succeeded',
    level: 'debug',
    message: `snapshot ${number} succeeded`,
    ...(startedAt && finishedAt && !cached && { durationMs: Date.parse(finishedAt) - Date.parse(startedAt) }),
  });
}
