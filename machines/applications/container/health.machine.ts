/**
 * Checks one run of one workload. It tells its parent of the first pass, and ends when the check has failed. A
 * runtime that cannot be asked says nothing of the workload's health.
 */
import { assign, sendTo, setup } from 'xstate';
import { call } from '../../kit/call.ts';
import { parent } from '../../kit/tree.ts';
import type { HealthCheck } from '../../workloads/workload.ts';
import { healthEffects, type ProbeInput } from '../effects.ts';
import type { Place } from '../placement.ts';

export interface HealthInput {
  readonly application: string;
  readonly place: Place;
  readonly id: string;
  readonly check: HealthCheck;
  readonly deadlineMs: number;
}

export interface HealthContext extends HealthInput {
  readonly misses: number;
  readonly passed: boolean;
}

const WARM_UP_INTERVAL_MS = 500;

function probeInput({ application, place, id, check }: HealthContext): ProbeInput {
  return { application, place, id, probe: check.probe, timeoutMs: check.timeoutMs };
}

export const healthMachine = setup({
  types: { input: {} as HealthInput, context: {} as HealthContext },
  actors: healthEffects,
  guards: {
    isHealthy: (_, problem: string | undefined) => problem === undefined,
    lastChance: ({ context }) => context.misses + 1 >= context.check.retries,
    passedBefore: ({ context }) => context.passed,
  },
  actions: {
    notePass: assign({ misses: 0, passed: true }),
    noteMiss: assign({ misses: ({ context }) => context.misses + 1 }),
    tellPassed: sendTo(parent, ({ context }) => ({ type: 'health.passed', id: context.id })),
    tellFailed: sendTo(parent, ({ context }, reason: string | undefined) => ({
      type: 'health.failed',
      id: context.id,
      reason,
    })),
  },
  delays: {
    startPeriod: ({ context: { check } }) => Math.max(check.startPeriodMs, check.intervalMs),
    warmUpInterval: ({ context: { check } }) =>
      check.startIntervalMs ?? Math.min(check.intervalMs, WARM_UP_INTERVAL_MS),
    interval: ({ context }) => context.check.intervalMs,
    deadline: ({ context }) => context.deadlineMs + (context.check.timeoutMs ?? 0),
  },
}).createMachine({
  id: 'health',
  description: 'Checks one run of one container.',
  context: ({ input }) => ({ ...input, misses: 0, passed: false }),
  initial: 'warmingUp',
  states: {
    warmingUp: {
      description: 'Probes often, and a miss costs nothing.',
      after: { startPeriod: 'checking.probing' },
      initial: 'probing',
      states: {
        probing: call({
          src: 'probe',
          input: ({ context }) => probeInput(context),
          otherwise: 'resting',
          onDone: [
            {
              guard: { type: 'isHealthy', params: ({ event }) => event.output },
              target: '#health.checking',
              actions: ['notePass', 'tellPassed'],
            },
            { target: 'resting' },
          ],
          deadline: false,
        }),
        resting: { after: { warmUpInterval: 'probing' } },
      },
    },
    checking: {
      initial: 'resting',
      states: {
        resting: { after: { interval: 'probing' } },
        probing: call({
          src: 'probe',
          input: ({ context }) => probeInput(context),
          otherwise: 'resting',
          onDone: [
            { guard: { type: 'isHealthy', params: ({ event }) => event.output }, target: 'passing' },
            {
              guard: 'lastChance',
              target: '#health.failed',
              actions: { type: 'tellFailed', params: ({ event }) => event.output },
            },
            { target: 'resting', actions: 'noteMiss' },
          ],
        }),
        passing: {
          always: [
            { guard: 'passedBefore', target: 'resting', actions: 'notePass' },
            { target: 'resting', actions: ['notePass', 'tellPassed'] },
          ],
        },
      },
    },
    failed: { type: 'final' },
  },
});
