/** What an application tells its users. Each gives nothing when there is nothing new to say. */

import type { Notice } from '../../kit/events.ts';
import type { Outage } from '../../kit/outage.ts';
import { chosenRelease, hopeless } from './conditions.ts';
import type { ApplicationContext as Context } from './context.ts';

function notice({ name }: Context, type: string, level: Notice['level'], message: string): Notice {
  return { type: `application.${type}`, level, message, application: name };
}

export function started(context: Context, container: string): Notice {
  const message = `started ${container}, version ${context.batch?.version}`;
  return { ...notice(context, 'started', 'info', message), container };
}

export function updated(context: Context): Notice | undefined {
  const from = context.record.current?.version;
  const to = context.proposal?.version;
  if (!from || from === to) return undefined;
  return chosenRelease(context)?.version === to
    ? notice(context, 'rolled-back', 'info', `rolled back from version ${from} to ${to} by the user`)
    : notice(context, 'updated', 'info', `updated from version ${from} to ${to}`);
}

export function rolledBack(context: Context): Notice {
  const { current, fallback } = context.record;
  const ending = hopeless(context);
  const message = `rolled back from version ${current?.version} to ${fallback?.version}: ${ending?.reason}`;
  return { ...notice(context, 'rolled-back', 'error', message), logTail: ending?.logTail };
}

export function deleted(context: Context): Notice {
  return notice(context, 'deleted', 'info', 'deleted');
}

export function operated(
  context: Context,
  verb: 'stopped' | 'resumed' | 'restarted',
  container?: string,
): Notice {
  const message = `${container ? `${container} was ` : ''}${verb} by the user`;
  return { ...notice(context, verb, 'info', message), container };
}

/** Said once, however often it is tried again. */
export function held(context: Context, type: string, outage: Outage | undefined): Notice | undefined {
  return outage?.isNew ? notice(context, type, 'warn', outage.reason) : undefined;
}
