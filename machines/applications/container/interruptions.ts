/** A run that went down with its machine or engine has not ended by its own doing, so no restart policy judges it. */

import { observationOf, unwanted } from '../application/conditions.ts';
import type { ApplicationContext as Context, Member, Update } from '../application/context.ts';

export function interrupted(context: Context): Member[] {
  const doomed = unwanted(context);
  return context.members.filter((member) => {
    const observed = observationOf(context, member);
    if (!observed?.interruptedBy || doomed.includes(observed)) return false;
    // A workload that this agent has seen running has outlived the agent's boot.
    if (member.phase === 'started') return observed.interruptedBy !== 'boot';
    // One that stays after a failed check was left running.
    if (member.phase === 'ended') return member.last?.stoppedFromOutside || member.last?.kind === 'unhealthy';
    return member.phase === 'absent';
  });
}

/** Has them replaced at once, at no cost in retries, restarts or a trial. */
export function resumeInterrupted(context: Context): Update {
  const victims = interrupted(context);
  if (victims.length === 0) return {};
  const members = context.members.map((member): Member => {
    const { name, retries } = member;
    return victims.includes(member) ? { name, phase: 'due', failures: 0, retries } : member;
  });
  return { members, unsaved: context.unsaved || victims.some(({ phase }) => phase === 'ended') };
}
