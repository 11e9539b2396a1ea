import type { AnyStateMachine } from 'xstate';
import { agentMachine } from '../../machines/agent/agent.machine.ts';
import { natsServerMachine } from '../../machines/agent/nats-server.machine.ts';
import { applicationMachine } from '../../machines/applications/application/application.machine.ts';
import { supervisorMachine } from '../../machines/applications/supervisor.machine.ts';
import { sourcesMachine } from '../../machines/desired/sources.machine.ts';
import { housekeepingMachine } from '../../machines/fleet/housekeeping.machine.ts';
import { hubMachine } from '../../machines/fleet/hub.machine.ts';
import { registrationMachine } from '../../machines/fleet/registration.machine.ts';
import { pipelinesMachine } from '../../machines/pipelines/pipelines.machine.ts';

const FIRST: readonly AnyStateMachine[] = [
  agentMachine,
  applicationMachine,
  supervisorMachine,
  pipelinesMachine,
  sourcesMachine,
  natsServerMachine,
  housekeepingMachine,
  registrationMachine,
  hubMachine,
];

/** Every machine by its id, each followed by those that it spawns or invokes. */
export function machines(): Map<string, AnyStateMachine> {
  const found = new Map<string, AnyStateMachine>();
  const add = (machine: AnyStateMachine): void => {
    if (found.has(machine.id)) return;
    found.set(machine.id, machine);
    for (const child of Object.values(machine.implementations.actors))
      if ('root' in child) add(child as AnyStateMachine);
  };
  for (const machine of FIRST) add(machine);
  return found;
}
