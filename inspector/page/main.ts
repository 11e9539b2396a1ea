import { messageOf } from './api.ts';
import type { Step } from './model/actor.ts';
import { linkTo, readRoute, route } from './route.ts';
import { connection, history } from './session.ts';
import { h, render } from './ui/dom.ts';
import { empty } from './ui/parts.ts';
import { drawWith, redraw } from './ui/redraw.ts';
import { restoreTheme, toggleTheme } from './ui/theme.ts';
import { toastsView } from './ui/toasts.ts';
import { resumeUploads } from './uploads.ts';
import { actorView } from './views/actor.ts';
import { applicationView } from './views/application.ts';
import { bundleView } from './views/bundle.ts';
import { fleetView } from './views/fleet.ts';
import { banner, TABS, topBar } from './views/frame.ts';
import { overview } from './views/overview.ts';
import { pipelineView } from './views/pipeline.ts';
import { timeline } from './views/timeline.ts';
import { stepBy, togglePause, transport } from './views/transport.ts';
import { valueView } from './views/value.ts';
import type { View } from './views/view.ts';

const VIEWS = new Map([
  ['actor', actorView],
  ['application', applicationView],
  ['bundle', bundleView],
  ['fleet', fleetView],
  ['pipeline', pipelineView],
  ['value', valueView],
  ['timeline', timeline],
]);

let track: readonly Step[] = [];

const KEYS = new Map<string, () => unknown>([
  ...TABS.map(({ view }, index) => [String(index + 1), () => (location.hash = linkTo(view))] as const),
  ['p', togglePause],
  [',', () => stepBy(track, -1)],
  ['.', () => stepBy(track, 1)],
  ['/', () => document.querySelector<HTMLElement>('.filter')?.focus()],
  ['t', toggleTheme],
]);

function onKey(event: KeyboardEvent): void {
  const { target, key } = event;
  if (target instanceof HTMLInputElement && ['search', 'datetime-local'].includes(target.type)) {
    if (key === 'Escape') {
      target.value = '';
      target.dispatchEvent(new Event('input'));
    }
    if (key === 'Escape' || key === 'Enter') target.blur();
  } else if (KEYS.has(key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    KEYS.get(key)?.();
  }
}

function currentView(): View {
  if (history.clock === 0) {
    const isComing = connection.state === 'loading' || connection.state === 'live';
    return { title: 'Inspector', content: empty(isComing ? 'Loading…' : 'Nothing to show') };
  }
  if (route.at < history.start && !['actor', 'timeline'].includes(route.view))
    return { title: 'Inspector', content: empty('Nothing is known of this moment') };
  try {
    return (VIEWS.get(route.view) ?? overview)();
  } catch (error) {
    // A damaged recording must leave the other views and moments within reach.
    console.error(error);
    return { title: 'Inspector', content: empty('This view cannot be drawn', messageOf(error)) };
  }
}

function draw(): void {
  const view = currentView();
  track = view.track ?? history.steps;
  const title = `${view.title} · Troupe`;
  if (document.title !== title) document.title = title;
  const main = h('main', { key: route.view }, view.content);
  render(document.getElementById('app') ?? document.body, [
    topBar(),
    banner(),
    main,
    transport(track),
    toastsView(),
  ]);
}

restoreTheme();
drawWith(draw);
addEventListener('hashchange', readRoute);
addEventListener('keydown', onKey);
addEventListener('resize', redraw);
readRoute();
void connection.run();
resumeUploads();
