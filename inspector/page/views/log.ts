import type { LogLine } from '../../../actors/ports/control.ts';
import type { ApplicationEntry } from '../../format.ts';
import { msOf, NOW } from '../model/moments.ts';
import { FOLLOWING, remote } from '../remote.ts';
import { route } from '../route.ts';
import { connection, history, isRecording } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, card, empty, followEnd } from '../ui/parts.ts';

function linesView(key: string, lines: readonly Child[]): Child {
  return lines.length === 0
    ? empty('Nothing is in the log')
    : h('pre.log.scrolls', { key, tabindex: 0, drawn: followEnd }, lines);
}

/** The end of an application's or a task's log, as it grows. */
export function logCard(name: string): Child {
  if (isRecording() && !connection.about?.isBundle) return undefined;
  const lineView = ({ source, line }: LogLine): Child => [h('span.muted', `${source} `), `${line}\n`];
  const when = isRecording() ? 'when the bundle was made' : route.at !== NOW && 'as of now';
  return card(
    'Log',
    when && h('span.muted', when),
    answered(remote<LogLine[]>('logs', { name }, FOLLOWING), (lines) => linesView(name, lines.map(lineView))),
  );
}

/** At a past moment it is the log of that moment's run. Of a run that has ended, the last lines are recorded. */
export function applicationLogCard({ name, state, why }: ApplicationEntry): Child {
  if (route.at === NOW) return logCard(name);
  const recorded = (note: string, lines: readonly string[]): Child =>
    card(
      'Log',
      h('span.muted', note),
      linesView(
        note,
        lines.map((line) => `${line}\n`),
      ),
    );
  const ended = state !== 'running' && why.find(({ logTail }) => logTail);
  if (ended) return recorded('of the run that had ended', ended.logTail ?? []);
  const next = history.events.find(
    ({ event }) =>
      event.application === name &&
      Date.parse(event.time) >= msOf(route.at) &&
      (event.logTail !== undefined || event.type === 'application.started'),
  )?.event;
  if (next === undefined) return logCard(name);
  return next.logTail
    ? recorded('of that run, up to its end', next.logTail)
    : card('Log', undefined, empty('No log of this moment was recorded'));
}
