import type { AnyActorLogic, AnyActorRef } from 'xstate';

/** One limb of the tree: the logic that the agent spawns, and the handle through which users reach it. */
export interface Branch<Control> {
  readonly logic: AnyActorLogic;
  readonly input?: unknown;
  /** `current` gives the live actor, which is a new one after the agent restarts the branch, or none meanwhile. */
  control(current: () => AnyActorRef | undefined): Control;
}
