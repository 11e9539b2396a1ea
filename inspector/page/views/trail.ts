import type { Actor } from '../model/actor.ts';
import { toneOf } from '../model/health.ts';
import { indexAt } from '../model/moments.ts';
import { goTo, route } from '../route.ts';
import { type Child, h } from '../ui/dom.ts';
import { clock } from '../ui/words.ts';

const TRAIL = 6;

/** The last outermost states of these lives of an actor, each a way back to that moment. */
export function trail(lives: readonly Actor[]): Child {
  const changes = lives.flatMap((actor) => actor.changes);
  const current = indexAt(changes, route.at);
  const first = Math.max(0, Math.min(changes.length - TRAIL, current));
  const chips = changes.slice(first, first + TRAIL).map(({ at, state }, index) =>
    h(
      'li',
      { key: at },
      h(
        'button.chip',
        {
          class: toneOf(state),
          title: clock(at),
          'aria-current': first + index === current,
          onclick: () => goTo(at),
        },
        state,
      ),
    ),
  );
  return h('ol.trail', { 'aria-label': 'Recent states' }, chips);
}
