/** What an application does about a listing of its workloads. */
import type { Table } from '../../kit/decide.ts';
import * as is from './conditions.ts';
import type { ApplicationContext } from './context.ts';

type Action =
  | 'remove'
  | 'tidy'
  | 'forget'
  | 'stay stopped'
  | 'await a version'
  | 'replace all'
  | 'examine an exit'
  | 'examine a failure'
  | 'roll back'
  | 'replace strays'
  | 'create'
  | 'stay failed'
  | 'stay exited'
  | 'await health'
  | 'run';

/** The order is the safety rule: nothing is created while a listing shows a workload that must go. */
export const reviewing: Table<ApplicationContext, Action> = {
  name: 'reviewing',
  question: 'What does it do about a listing that none of its own calls overlapped?',
  rows: [
    {
      when: 'A workload is of another version, or the application is withdrawn, stopped or restarted',
      holds: (context) => is.unwanted(context).length > 0,
      action: 'remove',
      reason: 'removes the workloads that must be gone first',
    },
    {
      when: 'All are gone, and may have left networks',
      holds: ({ record, seen }) => record.untidy && seen.length === 0,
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
      when: 'A workload was healed while a secret had another value',
      holds: is.holdsOtherSecrets,
      action: 'replace all',
      reason: 'replaces workloads that hold an outdated secret',
    },
    {
      when: 'A container has ended with code 0',
      holds: (context) => is.casualty(context)?.kind === 'exited',
      action: 'examine an exit',
      reason: 'applies the restart policy of {casualty}',
    },
    {
      when: 'A container has crashed, vanished, failed its check or could not start. The others run on',
      holds: (context) => is.casualty(context) !== undefined,
      action: 'examine a failure',
      reason: 'applies the restart policy of {casualty}',
    },
    {
      when: 'An update is on trial, and a container has failed 3 times in a row, failed its check, or may not restart',
      holds: (context) => is.onTrial(context) && is.hopeless(context) !== undefined,
      action: 'roll back',
      reason: 'removes all its containers, and returns to the version before',
    },
    {
      when: 'A container was created and never started, or is paused or dead',
      holds: (context) => is.unaccounted(context).length > 0,
      action: 'replace strays',
      reason: 'replaces a container that neither runs nor has ended',
    },
    {
      when: 'A container of the current version does not exist',
      holds: (context) => is.absent(context).length > 0,
      action: 'create',
      reason: 'creates {absent}',
    },
    {
      when: "A container's backoff is over",
      holds: (context) => is.spent(context).length > 0,
      action: 'remove',
      reason: 'removes an ended container, to make it anew',
    },
    {
      when: 'A container that failed waits out its backoff, or may not restart',
      holds: (context) => is.down(context).some(({ last }) => last?.kind !== 'exited'),
      action: 'stay failed',
      reason: 'has a container that is down',
    },
    {
      when: 'The same for one that ended with code 0',
      holds: (context) => is.down(context).length > 0,
      action: 'stay exited',
      reason: 'has a container that has ended',
    },
    {
      when: 'A health check has not passed yet',
      holds: (context) => is.unchecked(context).length > 0,
      action: 'await health',
      reason: 'waits for a health check',
    },
  ],
  otherwise: { action: 'run', reason: 'runs' },
  blanks: {
    casualty: (context) => is.casualty(context)?.member.name,
    absent: (context) =>
      is
        .absent(context)
        .map(({ name }) => name)
        .join(', '),
  },
};
