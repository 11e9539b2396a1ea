// The package's public interface. What is exported here is kept: see docs/compatibility.md.
import type { AgentOptions, RunningAgent } from './actors/ports/agent.ts';
import { assembleAgent } from './assembly/index.ts';

export type {
  AgentControl,
  AgentOptions,
  AgentStatus,
  RunningAgent,
  ValueFilter,
} from './actors/ports/agent.ts';
export type { OutputChoice, ShownSetAside as SetAside, ShownValue as Value } from './actors/ports/control.ts';
export type { Runtime } from './actors/ports/runtime.ts';
export type { InputValue, SourceRun, StepRun, TaskType, ValueTraits } from './actors/ports/task-types.ts';
export { NotFound, Refused, Unavailable } from './machines/kit/errors.ts';
export type { AgentEvent } from './machines/kit/events.ts';
export type { Keys, TimeWindow } from './machines/pipelines/values/value.ts';
export type { Workload, WorkloadSpec } from './machines/workloads/workload.ts';

/** Runs an agent in this process. Resolves once it listens and has declared what is stored. */
export function startAgent(options: AgentOptions = {}): Promise<RunningAgent> {
  return assembleAgent(options);
}
