import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { pathOf, type Stage } from '../stage.ts';
import type { OnDamage } from './reading.ts';

const reported = new WeakMap<Stage, Set<string>>();

/** Reports stored data that cannot be read, once however often it is met. Gives the cause with its remedy. */
export function reportDamage(stage: Stage, { pipeline, task }: TaskAddress, cause: string): string {
  const reason = `${cause}. Restore a backup, or go on without it: "troupe repair ${pipeline}"`;
  const known = reported.get(stage) ?? new Set();
  if (!known.has(reason)) {
    const message = `${pathOf({ pipeline, task })}: ${reason}`;
    stage.environment.report({ type: 'nats.damaged', level: 'error', pipeline, task, message });
  }
  reported.set(stage, known.add(reason));
  return reason;
}

/** For a reader that can do without what is damaged. */
export function passingDamage(stage: Stage, address: TaskAddress): OnDamage {
  return ({ message }) => reportDamage(stage, address, message);
}
