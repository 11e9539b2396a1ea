/** What an application does about a listing: first about its version, and then about that version's containers. */
import type { Table } from '../../kit/decide.ts';
import type { Member } from '../container/context.ts';
import * as is from './conditions.ts';
import type { ApplicationContext } from './context.ts';
import { deadlock, due } from './order.ts';

type GateAction = 'remove' | 'tidy' | 'forget' | 'stay stopped' | 'await a version' | 'replace all' | 'open';

/** The order is the safety rule: nothing is created while a listing shows a workload that must go. */
export const gate: Table<ApplicationContext, GateAction> = {
  name: 'gate',
  question: 'May the current version run, by a listing that none of its own calls overlapped?',
  rows: [
    {
      when: 'A workload is no part of the current version, or the application is withdrawn, stopped or restarted',
      holds: (context) => is.unwanted(context).length > 0,
      action: 'remove',
      reason: 'removes the workloads that must be gone first',
    },
    {
      when: 'Those are gone, and may have left networks',
      holds: ({ record }) => record.untidy,
      action: 'tidy',
      reason: 'removes what its workloads have left',
    },
    {
      when: 'It is withdrawn',
      holds: ({ spec }) => spec === undefined,
      action: 'forget',
      reason: 'it is no longer declared',
    },
    {
      when: 'It is stopped, or scheduled on other devices',
      holds: (context) => !is.shouldRun(context),
      action: 'stay stopped',
      reason: 'is not meant to run here',
    },
    {
      when: 'No version has all its images yet',
      holds: ({ record }) => record.current === undefined,
      action: 'await a version',
      reason: 'waits for the secrets and images of its first version',
    },
    {
      when: 'A workload was made anew while a secret had another value',
      holds: is.holdsOtherSecrets,
      action: 'replace all',
      reason: 'replaces workloads that hold an outdated secret',
    },
  ],
  otherwise: { action: 'open', reason: 'each container judges its own workload, and then `advance` follows' },
};

type Step = 'roll back' | 'create' | 'restart' | 'stay failed' | 'stay exited' | 'wait' | 'run';

const names = (members: readonly Member[]): string => members.map(({ name }) => name).join(', ');

export const advancing: Table<ApplicationContext, Step> = {
  name: 'advancing',
  question: 'What do its containers need?',
  rows: [
    {
      when: 'An update is on trial (`rollback: true`), and a container has failed 3 times in a row, failed its check, or failed under a policy that forbids a restart',
      holds: (context) => is.onTrial(context) && is.hopeless(context) !== undefined,
      action: 'roll back',
      reason:
        'removes the containers that it changed, and returns to the version before; this one is not tried again',
    },
    {
      when: 'A container is `pending`, and what it depends on is ready',
      holds: (context) => due(context).length > 0,
      action: 'create',
      reason: 'creates and starts {pending}',
    },
    {
      when: 'A container is `deleting`. The others run on',
      holds: (context) => is.spent(context).length > 0,
      action: 'restart',
      reason: 'removes {deleting}, to make it anew',
    },
    {
      when: 'A container is `failed`, or waits for what will never be. The others run on',
      holds: (context) =>
        is.down(context).some((member) => !is.endedWell(member)) || deadlock(context) !== undefined,
      action: 'stay failed',
      reason: 'applies the restart policy of {down}',
    },
    {
      when: 'A container that is meant to stay up is `exited`, or all are jobs that are done',
      holds: (context) => is.down(context).length > 0 || context.members.every(is.isDoneJob),
      action: 'stay exited',
      reason: 'applies the restart policy of {down}',
    },
    {
      when: 'A health check has not passed yet, a job is not done, or a container waits for another',
      holds: is.isComingUp,
      action: 'wait',
      reason: 'waits for a health check or a job',
    },
  ],
  otherwise: { action: 'run', reason: 'runs' },
  blanks: {
    pending: (context) => names(due(context)),
    deleting: (context) => names(is.inPhase(context, 'deleting')),
    down: (context) => names(is.down(context)) || 'its jobs',
  },
};
