import { AWAY, type Step } from '../model/actor.ts';
import { indexAt, NOW } from '../model/moments.ts';
import { describeMove } from '../model/states.ts';
import { goTo, route } from '../route.ts';
import { history, isRecording } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { icon, iconButton } from '../ui/parts.ts';
import { clock, count } from '../ui/words.ts';

export function togglePause(): void {
  goTo(route.at === NOW ? history.clock : NOW);
}

export function stepBy(track: readonly Step[], steps: 1 | -1): void {
  const step = track[indexAt(track, route.at) + steps];
  if (step) goTo(step.at);
}

function caption({ actor, move, state }: Step): Child {
  if (state === AWAY) return [h('strong', actor.title), ' the agent was restarted'];
  const { cause, targets } = describeMove(actor.chart, move);
  return [h('strong', actor.title), ` ${cause}${targets && ` → ${targets}`}`];
}

/** The bar that pauses the page and moves it through time. */
export function transport(track: readonly Step[]): Child {
  const index = indexAt(track, route.at);
  const step = track[index];
  const isPaused = route.at !== NOW;
  const resume = isRecording() ? 'To the end' : 'Go live';
  const oninput = ({ target }: InputEvent): void =>
    goTo(track[(target as HTMLInputElement).valueAsNumber]?.at ?? route.at);
  return h(
    'footer.transport',
    { class: isPaused ? 'paused' : undefined },
    h(
      'button.pause',
      { class: isPaused ? 'primary' : undefined, title: 'Key: p', onclick: togglePause },
      icon(isPaused ? 'play' : 'pause'),
      isPaused ? resume : 'Pause',
    ),
    iconButton('back', 'Step back', () => stepBy(track, -1), ','),
    iconButton('forward', 'Step forward', () => stepBy(track, 1), '.'),
    h('input', {
      type: 'range',
      'aria-label': 'Transition',
      min: 0,
      max: Math.max(0, track.length - 1),
      value: Math.max(0, index),
      disabled: track.length === 0,
      oninput,
    }),
    h('span.position.muted', `${count(index + 1)} / ${count(track.length)}`),
    h('time', step && clock(step.at)),
    h(
      'span.caption.label',
      step
        ? caption(step)
        : track.length > 0
          ? 'Before the oldest transition that is kept'
          : 'No transitions',
    ),
  );
}
