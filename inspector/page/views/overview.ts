import type { ApplicationEntry, PipelineEntry, TaskEntry } from '../../format.ts';
import { controls } from '../actions.ts';
import { pipelineState, type Tone, type Trouble, troublesOf } from '../model/health.ts';
import type { Happening } from '../model/history.ts';
import { latest } from '../model/moments.ts';
import { linkTo, option, passesFilter, route, setOption } from '../route.ts';
import { history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, card, empty, filterBox, table, whyView } from '../ui/parts.ts';
import { byName, count, timeOfDay } from '../ui/words.ts';
import type { View } from './view.ts';

const SHOWN = { troubles: 10, pipelines: 25, applications: 50 };
const EVENTS = 25;

const linkToApplication = (name: string): string => linkTo('actor', `application:${name}`);
const sum = (tasks: readonly TaskEntry[], field: 'backlog' | 'executing' | 'published' | 'failed'): number =>
  tasks.reduce((total, task) => total + task[field], 0);

/** The first of a long list, and a button that shows more. */
function firstOf<T>(list: keyof typeof SHOWN, items: readonly T[], view: (items: T[]) => Child): Child {
  const most = Number(option(list)) || SHOWN[list];
  const onclick = (): void => setOption(list, String(most * 2));
  return [
    view(items.slice(0, most)),
    items.length > most && h('button.more', { onclick }, `Show more (${count(items.length - most)} left)`),
  ];
}

function tile(label: string, value: string, note: string, tone?: Tone): Child {
  return h('div.tile', { class: tone }, h('span.muted', label), h('strong', value), h('span.muted', note));
}

function troubleView({ entry, task, state, tone, why }: Trouble): Child {
  const name = task ? `${entry.name} / ${task}` : entry.name;
  const href = task ? linkTo('pipeline', entry.name, { task }) : linkToApplication(entry.name);
  return h(
    'article.trouble',
    { key: `${entry.kind} ${name}`, class: tone },
    h(
      'header',
      entry.kind === 'error' ? h('strong', name) : h('a', { href }, name),
      badge(state, tone),
      entry.kind === 'application' && controls(entry.name, false),
    ),
    whyView(why),
  );
}

function pipelineRow(entry: PipelineEntry): Child {
  const { name, tasks } = entry;
  const state = pipelineState(entry);
  const remark = tasks.find(({ reason }) => reason !== '' && state !== 'stopped');
  return h(
    'tr',
    { key: name },
    h(
      'td.wide',
      h('a', { href: linkTo('pipeline', name) }, name),
      remark && h('p.muted', `${remark.name}: ${remark.reason}`),
    ),
    h('td', badge(state)),
    (['backlog', 'executing', 'published', 'failed'] as const).map((field) =>
      h('td.number', count(sum(tasks, field))),
    ),
    h('td.number', controls(name, state === 'stopped')),
  );
}

function applicationRow({ name, state, version, restarts, reason }: ApplicationEntry): Child {
  return h(
    'tr',
    { key: name },
    h('td.wide', h('a', { href: linkToApplication(name) }, name), reason && h('p.muted', reason)),
    h('td', badge(state)),
    h('td', h('code', version)),
    h('td.number', count(restarts)),
    h('td.number', controls(name, state === 'stopped')),
  );
}

function eventView({ event }: Happening): Child {
  const subject = [event.application, event.pipeline, event.task].filter(Boolean).join(' / ');
  const tone = { error: 'bad', warn: 'warn', info: 'quiet', debug: 'quiet' }[event.level];
  return h(
    'li',
    { class: tone },
    h('div.between', h('strong', subject || 'agent'), h('time', timeOfDay(new Date(event.time)))),
    h('p', event.message),
  );
}

export function overview(): View {
  const entries = history.entriesAt(route.at).sort((a, b) => byName(a.name, b.name));
  const applications = entries.filter((entry) => entry.kind === 'application');
  const pipelines = entries.filter((entry) => entry.kind === 'pipeline');
  const troubles = troublesOf(entries);
  const tasks = pipelines.flatMap((pipeline) => pipeline.tasks);
  const running = applications.filter(({ state }) => state === 'running').length;
  const events = latest(history.events, route.at, Infinity)
    .filter(({ event }) => passesFilter(event.application ?? '', event.pipeline ?? '', event.message))
    .slice(0, EVENTS);
  const shownTroubles = troubles.filter(({ entry, state }) => passesFilter(entry.name, state));
  const shownPipelines = pipelines.filter((entry) => passesFilter(entry.name, pipelineState(entry)));
  const shownApplications = applications.filter(({ name, state }) => passesFilter(name, state));
  const none = (what: string): Child =>
    option('q')
      ? empty(`No ${what} match`)
      : empty(`No ${what}`, 'Declare one with ', h('code', 'troupe apply FILE'), '.');

  const tiles = h(
    'div.tiles',
    tile(
      'Needs attention',
      count(troubles.length),
      troubles.length > 0 ? 'see why below' : 'all is well',
      troubles[0]?.tone ?? 'good',
    ),
    tile('Applications', count(applications.length), `${count(running)} running`),
    tile('Pipelines', count(pipelines.length), `${count(sum(tasks, 'executing'))} executing`),
    tile('Backlog', count(sum(tasks, 'backlog')), 'values that wait for a run'),
  );
  const lists = h(
    'div.stack',
    shownTroubles.length > 0 &&
      card(
        'Needs attention',
        undefined,
        firstOf('troubles', shownTroubles, (some) => some.map(troubleView)),
      ),
    card(
      'Pipelines',
      undefined,
      shownPipelines.length === 0
        ? none('pipelines')
        : firstOf('pipelines', shownPipelines, (some) =>
            table(
              ['Name', 'State', '#Backlog', '#Executing', '#Published', '#Failed', ''],
              some.map(pipelineRow),
            ),
          ),
    ),
    card(
      'Applications',
      undefined,
      shownApplications.length === 0
        ? none('applications')
        : firstOf('applications', shownApplications, (some) =>
            table(['Name', 'State', 'Version', '#Restarts', ''], some.map(applicationRow)),
          ),
    ),
  );
  const recent = card(
    'Recent events',
    undefined,
    events.length > 0 ? h('ol.events', events.map(eventView)) : empty('No events'),
  );
  return {
    title: 'Overview',
    content: h(
      'div.page',
      h('header.heading', h('h1', 'Overview'), filterBox('Filter by name or state')),
      tiles,
      h('div.beside', lists, recent),
    ),
  };
}
