import type { Minute, TaskEntry } from '../../format.ts';
import { remote } from '../remote.ts';
import { isPresent } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, card } from '../ui/parts.ts';
import { count, lengthOfTime, timeOfDay } from '../ui/words.ts';

const MINUTES = 60;
const HEIGHT = 20;

function plot(
  title: string,
  minutes: readonly Minute[],
  read: (minute: Minute) => number | undefined,
  words: (value: number) => string,
): Child {
  const most = Math.max(0, ...minutes.map((minute) => read(minute) ?? 0));
  const bars = minutes.map((minute, index) => {
    const value = read(minute);
    if (!value) return undefined;
    const height = Math.max(0.5, (HEIGHT * value) / most);
    return h(
      'rect',
      { x: MINUTES - minutes.length + index, y: HEIGHT - height, width: 0.8, height },
      h('title', `${timeOfDay(new Date(minute.time)).slice(0, 5)}: ${words(value)}`),
    );
  });
  return h(
    'figure.plot',
    { 'aria-label': title },
    h(
      'figcaption.between',
      h('strong', title),
      h('span.muted', most > 0 ? `at most ${words(most)}` : 'none'),
    ),
    h('svg', { viewBox: `0 0 ${MINUTES} ${HEIGHT}`, preserveAspectRatio: 'none' }, bars),
    h('div.between', h('time', 'an hour ago'), h('time', 'now')),
  );
}

export function trendCard(pipeline: string, { name: task, published, slots }: TaskEntry): Child {
  const version = `${published} ${new Date().getMinutes()}`;
  return card(
    'The last hour',
    !isPresent() && h('span.muted', 'as of now'),
    answered(remote<Minute[]>('trend', { pipeline, task }, version), (minutes) => [
      plot(
        'Published',
        minutes,
        (minute) => minute.published,
        (value) => `${count(value)} a minute`,
      ),
      slots.length > 0 && plot('Mean run time', minutes, ({ runMs }) => runMs, lengthOfTime),
    ]),
  );
}
