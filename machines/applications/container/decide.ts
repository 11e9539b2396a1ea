/** What a container makes of its workload in a listing. */
import type { Table } from '../../kit/decide.ts';
import type { ContainerContext } from './context.ts';
import { endKindOf, wasInterrupted } from './endings.ts';

type Action = 'resume' | 'exit' | 'fail' | 'await creation' | 'replace' | 'follow' | 'run on';

export const judging: Table<ContainerContext, Action> = {
  name: 'judging',
  question: 'What has become of its workload?',
  rows: [
    {
      when: 'It went down with the machine or its engine',
      holds: wasInterrupted,
      action: 'resume',
      reason: '{name} went down with the machine or its engine; starting again',
    },
    {
      when: 'It has ended with code 0',
      holds: (context) => endKindOf(context) === 'exited',
      action: 'exit',
      reason: '{name} has ended',
    },
    {
      when: 'It has crashed, vanished, failed its check or could not start',
      holds: (context) => endKindOf(context) !== undefined,
      action: 'fail',
      reason: '{name} has failed',
    },
    {
      when: 'There is none',
      holds: ({ observed }) => observed === undefined,
      action: 'await creation',
      reason: '{name} does not exist yet',
    },
    {
      when: 'It was created and never started',
      holds: ({ observed }) => observed?.state === 'created',
      action: 'replace',
      reason: '{name} was created and never started; replacing it',
    },
    {
      when: 'It is paused or dead',
      holds: ({ observed }) => observed?.state === 'unknown',
      action: 'replace',
      reason: '{name} is neither running nor ended; replacing it',
    },
    {
      when: 'It runs, and was not seen running before',
      holds: ({ observed, run }) => observed?.id !== run?.id,
      action: 'follow',
      reason: '{name} has come to run',
    },
  ],
  otherwise: { action: 'run on', reason: '{name} runs' },
  blanks: { name: ({ name }) => name },
};
