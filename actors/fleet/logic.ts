import {
  type AnyActorLogic,
  type AnyStateMachine,
  assign,
  type EventObject,
  fromCallback,
  fromPromise,
  type PromiseActorLogic,
} from 'xstate';
import { housekeepingMachine } from '../../machines/fleet/housekeeping.machine.ts';
import { leaseMachine, WORK } from '../../machines/fleet/lease.machine.ts';
import { retentionLeaseTimes } from '../../machines/fleet/settings.ts';
import type { Notice } from '../../machines/kit/events.ts';
import { childOf, parentOf } from '../../machines/kit/tree.ts';
import type { TaskPlan } from '../../machines/pipelines/plan.ts';
import { retentionMachine } from '../../machines/pipelines/retention/retention.machine.ts';
import { strictEffect } from '../effects.ts';
import { pipelinesLogic } from '../pipelines/logic.ts';
import { pathOf, type Stage } from '../pipelines/stage.ts';
import { removeRuns } from '../pipelines/task/collector.effects.ts';
import { liveLedgers, type SupervisorRef, type TaskView } from '../pipelines/tree.ts';
import { followStop, isForOthers, look, write } from './lease.effects.ts';
import type { FleetMember } from './member.ts';
import { appendToJournal, dismantle, open, readJournal, vet } from './pipeline.effects.ts';
import { clearCache, sweepObjects, trimLogs } from './retention.effects.ts';

type Subject = TaskPlan | undefined;

const childChart = (parent: AnyStateMachine, name: string): AnyStateMachine =>
  parent.implementations.actors[name] as AnyStateMachine;

/** The charts of a lone agent's pipelines, with a lease round each task and round retention. */
export function fleetPipelinesLogic(
  member: FleetMember,
  stage: Stage,
  root: () => SupervisorRef | undefined,
): AnyActorLogic {
  const effect = <Input, Output>(
    run: (member: FleetMember, stage: Stage, input: Input, signal: AbortSignal) => Promise<Output>,
  ): PromiseActorLogic<Output, Input> =>
    strictEffect((input: Input, signal) => run(member, stage, input, signal));

  const leased = (work: AnyActorLogic): typeof leaseMachine =>
    leaseMachine.provide({
      guards: { isForOthers: ({ context }) => isForOthers(member, context.plan) },
      actions: {
        report: (_, notice: Notice) => stage.environment.report(notice),
        configure: assign(({ context: { plan, settings } }) => ({
          times: plan ? member.times : retentionLeaseTimes(member.times, settings.retentionIntervalMs),
          jitter: stage.environment.random(),
        })),
      },
      actors: {
        work,
        look: fromPromise(({ input, self, signal }) =>
          look(
            member,
            input,
            () => childOf(parentOf(self), WORK)?.getSnapshot() as TaskView | undefined,
            signal,
          ),
        ),
        write: fromPromise(({ input, signal }) => write(member, input, signal)),
        abandonRuns: fromPromise(async ({ input, signal }) => {
          if (input?.spec.executor) await removeRuns(stage, input.pipeline, input.task, signal);
        }),
        enrol: fromCallback<EventObject, Subject>(({ input }) => () => {
          if (input) member.claims.delete(pathOf(input));
        }),
        followStop: fromCallback<EventObject, Subject>(({ input, sendBack }) =>
          followStop(member, input, sendBack),
        ),
      },
    });

  const supervisor = pipelinesLogic(stage, root) as AnyStateMachine;
  const pipeline = childChart(supervisor, 'pipeline');
  const task = childChart(pipeline, 'task').provide({
    actors: { readJournal: effect(readJournal), appendToJournal: effect(appendToJournal) },
  });
  const retention = retentionMachine.provide({
    actors: {
      trimLogs: fromPromise(({ signal }) => trimLogs(member, stage, signal)),
      sweepPayloads: fromPromise(({ signal }) => sweepObjects(member, stage, signal)),
    },
  });
  return supervisor.provide({
    actors: {
      pipeline: pipeline.provide({
        actors: { vet: effect(vet), open: effect(open), dismantle: effect(dismantle), task: leased(task) },
      }),
      retention: housekeepingMachine.provide({
        actors: {
          lease: leased(retention),
          clearCache: fromPromise(() => clearCache(member, stage, () => liveLedgers(root()))),
        },
      }),
    },
  });
}
