import { setTimeout as sleep } from 'node:timers/promises';
import type { BuiltInType } from '../../../actors/ports/task-types.ts';
import { backoffMs } from '../../../machines/kit/backoff.ts';
import { Postponed } from '../../../machines/kit/errors.ts';
import type { Omission } from '../../../machines/pipelines/task/diagnosis.ts';
import { SourceProgress } from './progress.ts';
import { BrokerSession } from './session.ts';
import { Subscription } from './subscription.ts';

/** Short, since the broker's queue fills meanwhile. */
const RECONNECT = { firstMs: 100, longestMs: 1000 };
const GAP_SHOWN_MS = 24 * 3_600_000;

export const mqttSource: BuiltInType = {
  kind: 'source',
  async run(run) {
    const { signal, environment } = run;
    const progress = new SourceProgress(run);
    const session = await BrokerSession.load(run);
    run.passesOver(() => [...progress.outage(), ...gapIn(session, environment.now())]);
    for (;;) {
      try {
        await new Subscription(run, session, progress).receive();
      } catch (error) {
        if (!(error instanceof Postponed)) throw error;
        await sleep(backoffMs(RECONNECT, progress.failed(error)), undefined, { signal });
      }
    }
  },
};

function gapIn({ facts: { lostAt } }: BrokerSession, now: number): Omission[] {
  if (lostAt === undefined || now - Date.parse(lostAt) > GAP_SHOWN_MS) return [];
  return [
    {
      reason: `a gap: the broker had lost this task's session, so messages sent before ${lostAt} may be missing`,
      advice:
        'have the broker save its sessions; in mosquitto, set "persistence true" and a short "autosave_interval"',
    },
  ];
}
