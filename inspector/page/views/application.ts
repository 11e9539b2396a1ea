import type { ContainerStats } from '../../../actors/ports/control.ts';
import type { ApplicationEntry, ContainerEntry } from '../../format.ts';
import { controls } from '../actions.ts';
import type { Tone } from '../model/health.ts';
import { FOLLOWING, remote } from '../remote.ts';
import { linkTo, route } from '../route.ts';
import { history, isPresent, isRecording } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, card, empty, table, whyView } from '../ui/parts.ts';
import { counted, size, timeOfDay } from '../ui/words.ts';
import { applicationLogCard } from './log.ts';
import { trail } from './trail.ts';
import { versionsCard } from './versions.ts';
import { missing, type View } from './view.ts';

const AWAITED = { started: 'has started', healthy: 'is healthy', completed: 'has completed' };

export function crashNote({ crashes }: ApplicationEntry): Child {
  if (!crashes) return undefined;
  const time = timeOfDay(new Date(crashes.lastAt));
  return h(
    'span.muted',
    crashes.count > 1 ? `${crashes.count} times in 15 min, last at ${time}` : `at ${time}`,
  );
}

/** Each with its place in the order of starting: one more than the last of those that it depends on. */
function inOrder(containers: readonly ContainerEntry[]): [ContainerEntry, number][] {
  const places = new Map<string, number>();
  function placeOf(name: string): number {
    if (!places.has(name)) {
      places.set(name, 1);
      const { dependsOn = [] } = containers.find((each) => each.name === name) ?? {};
      places.set(name, 1 + Math.max(0, ...dependsOn.map((other) => placeOf(other.name))));
    }
    return places.get(name) ?? 1;
  }
  return containers
    .map((each): [ContainerEntry, number] => [each, placeOf(each.name)])
    .sort((a, b) => a[1] - b[1]);
}

function stateOf({ phase, healthy, endedAs }: ContainerEntry): [state: string, tone?: Tone] {
  if (phase === 'running' && healthy !== undefined) return healthy ? ['healthy', 'good'] : ['starting'];
  if (phase === 'backingOff') return ['backing off', 'bad'];
  if (phase !== 'staying' && phase !== 'examining') return [phase];
  return endedAs === 'exited' ? ['exited', 'quiet'] : ['failed'];
}

function containersCard({ name, containers = [] }: ApplicationEntry): Child {
  const isMeasured = isPresent() && containers.some(({ image, phase }) => image && phase === 'running');
  const { value: usage, error } = isMeasured ? remote<ContainerStats[]>('usage', { name }, FOLLOWING) : {};
  const rows = inOrder(containers).map(([container, place]) => {
    const { role, image, dependsOn = [] } = container;
    const use = error ? undefined : usage?.find((each) => each.container === container.name);
    const awaited = dependsOn.map((other) => `${other.name} ${AWAITED[other.condition]}`).join(' and ');
    return h(
      'tr',
      { key: container.name },
      h('td.number', place),
      h(
        'td.wide',
        h('a', { href: linkTo('actor', `application:${name}/container:${container.name}`) }, container.name),
        h('p.muted', [role, image ?? 'a process of the host'].filter(Boolean).join(', ')),
        awaited && h('p.muted', `starts when ${awaited}`),
      ),
      h('td', badge(...stateOf(container))),
      h('td.number', use?.cpuPercent !== undefined && `${use.cpuPercent.toFixed(1)}%`),
      h('td.number', use && [size(use.memoryBytes), h('p.muted', `of ${size(use.memoryLimitBytes)}`)]),
    );
  });
  return card(
    'Containers',
    undefined,
    rows.length === 0 ? empty('None to show') : table(['#Order', 'Name', 'State', '#CPU', '#Memory'], rows),
    error && h('p.muted.note', `CPU and memory are not known: ${error}`),
  );
}

export function applicationView(): View {
  const name = route.subject;
  const entry = history.entryAt(`application:${name}`, route.at);
  const actor = history.find(`application:${name}`, route.at);
  const lives = actor ? history.livesOf(actor) : [];
  const track = lives.flatMap(({ steps }) => steps);
  if (entry?.kind !== 'application')
    return {
      title: name,
      track,
      content: empty(missing('application', name), h('a', { href: linkTo('') }, 'Go to the overview')),
    };
  const { state, version, restarts, reason, why } = entry;
  const said = why.length > 0 ? why : reason ? [{ reason }] : [];
  return {
    title: name,
    track,
    content: h(
      'div.page',
      h(
        'header.heading',
        h('h1', name),
        badge(state),
        h(
          'span.muted',
          [version && `version ${version}`, counted(restarts, 'restart')].filter(Boolean).join(', '),
        ),
        h(
          'span.controls',
          h('a.button', { href: linkTo('actor', `application:${name}`) }, 'Chart'),
          controls(name, state === 'stopped'),
        ),
      ),
      trail(lives),
      said.length > 0 &&
        card(
          'Why',
          entry.crashes && h('span.muted', 'crashed ', crashNote(entry)),
          h('div.padded', whyView(said)),
        ),
      h('div.cards', containersCard(entry), applicationLogCard(entry)),
      !isRecording() && versionsCard(entry),
    ),
  };
}
