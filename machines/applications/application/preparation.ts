/** The regions that prepare the next version while the current one runs and heals. */
import { call } from '../../kit/call.ts';
import { certain } from '../../kit/invariant.ts';
import { declaredAs } from '../version/releases.ts';
import { chosenRelease, toFetch } from './conditions.ts';
import * as notices from './notices.ts';
import { application } from './setup.ts';

/** Works out the declared spec's version, which takes its secrets. */
export const version = application.createStateConfig({
  initial: 'known',
  on: {
    declared: {
      target: '.known',
      actions: [{ type: 'declare', params: ({ event }) => event.spec }, 'retireIfUnwanted'],
    },
    withdrawn: { target: '.known', actions: [{ type: 'declare', params: undefined }, 'retireIfUnwanted'] },
    'secret.changed': { target: '.known', actions: 'doubtVersion' },
  },
  states: {
    known: { always: { guard: 'needsIdentifying', target: 'identifying' } },
    identifying: call({
      src: 'identify',
      input: ({ context }) => ({ spec: certain(context.spec) }),
      outage: 'secretOutage',
      onDone: { target: 'known', actions: { type: 'noteIdentity', params: ({ event }) => event.output } },
      onOutage: { target: 'backingOff', actions: 'forgetVersion' },
      onRefused: {
        target: 'lackingSecret',
        actions: [
          { type: 'noteMissingSecret', params: ({ event }) => event },
          'forgetVersion',
          { type: 'report', params: ({ context }) => notices.held(context, 'held', context.secretOutage) },
        ],
      },
    }),
    lackingSecret: {},
    backingOff: { after: { secretBackoff: { target: 'known', actions: 'doubtVersion' } } },
  },
});

/** Gets that version's images and proposes it. A newer version cancels the fetch. */
export const images = application.createStateConfig({
  initial: 'idle',
  states: {
    idle: { always: { guard: 'lacksImages', target: 'wanted' } },
    ending: {
      description: 'The fetched images are held until a record pins them, or they are no longer wanted.',
      always: {
        guard: 'proposalSettled',
        target: 'idle',
        actions: ['releaseHolds', { type: 'tell', params: 'images.released' }],
      },
    },
    wanted: {
      entry: 'beginFetch',
      exit: 'endFetch',
      always: { guard: 'fetchIsObsolete', target: 'ending' },
      initial: 'fetching',
      states: {
        fetching: {
          exit: { type: 'noteProgress', params: undefined },
          invoke: {
            id: 'fetch',
            src: 'fetch',
            input: ({ context }) => {
              const release = toFetch(context);
              const declared = declaredAs(release) === context.wanted?.version && !chosenRelease(context);
              return { release, declared, refresh: context.refresh, settings: context.settings };
            },
            onDone: [
              {
                guard: { type: 'fetched', params: ({ event }) => event.output },
                actions: { type: 'propose', params: ({ event }) => event.output },
              },
              {
                target: 'backingOff',
                actions: [
                  { type: 'noteFetchFailure', params: ({ event }) => failureOf(event.output) },
                  {
                    type: 'report',
                    params: ({ context }) => notices.held(context, 'pull-failed', context.fetchOutage),
                  },
                ],
              },
            ],
          },
          on: {
            'fetch.progress': { actions: { type: 'noteProgress', params: ({ event }) => event.progress } },
          },
        },
        backingOff: {
          after: { fetchBackoff: 'due' },
          on: { start: 'due', restart: 'due', refresh: 'due' },
        },
        // A retry takes the declared spec, which must be the one that was identified.
        due: { always: { guard: 'lacksImages', target: 'fetching' } },
      },
    },
  },
});

function failureOf(output: object): string {
  return 'failure' in output ? String(output.failure) : '';
}

/** Notes when the current version has been healthy, which ends its trial and makes it one to roll back to. */
export const trial = application.createStateConfig({
  description:
    'With `rollback: true` an update is on trial until `prove`: when every container has passed a declared check, or all have stayed up through the probation. Later crashes roll nothing back.',
  initial: 'idle',
  states: {
    idle: {
      always: [
        { guard: 'provenAtOnce', actions: 'prove' },
        { guard: 'wellOnTrial', target: 'probation' },
      ],
    },
    probation: {
      description: 'Workloads without a health check prove themselves by staying up.',
      always: { guard: 'notWellOnTrial', target: 'idle' },
      initial: 'waiting',
      states: {
        waiting: { after: { probation: 'confirming' } },
        confirming: { entry: 'lookAgain', on: { advance: { actions: 'prove' } } },
      },
    },
  },
});
