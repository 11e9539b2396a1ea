import type { ApplicationEntry, PipelineEntry, TaskEntry } from '../../format.ts';
import { controls } from '../actions.ts';
import { fileProblemsOf, pipelineState, type Trouble, troublesOf } from '../model/health.ts';
import type { Happening } from '../model/history.ts';
import { latest } from '../model/moments.ts';
import { linkTo, linkToApplication, option, passesFilter, route, setOption } from '../route.ts';
import { connection, history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, card, empty, filterBox, table, tile, whyView } from '../ui/parts.ts';
import { byName, count, timeOfDay } from '../ui/words.ts';
import { crashNote } from './application.ts';
import type { View } from './view.ts';

const SHOWN = { troubles: 10, pipelines: 25, applications: 50 };
const EVENTS = 25;
const REMARKS = 3;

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

function linkOf({ entry, part: task }: Trouble): string | undefined {
  if (entry.kind === 'pipeline') return linkTo('pipeline', entry.name, task ? { task } : {});
  if (entry.kind === 'application') return linkToApplication(entry.name);
  return entry.kind === 'fleet' && connection.about?.isHub ? linkTo('fleet') : undefined;
}

function troubleView(trouble: Trouble): Child {
  const { entry, part, state, tone, why } = trouble;
  const name = part ? `${entry.name} / ${part}` : entry.name;
  const href = linkOf(trouble);
  return h(
    'article.trouble',
    { key: `${entry.kind} ${name}`, class: tone },
    h(
      'header',
      href ? h('a', { href }, name) : h('strong', name),
      badge(state, tone),
      entry.kind === 'application' && [crashNote(entry), controls(entry.name, false)],
      entry.kind === 'pipeline' && !part && controls(entry.name, true),
    ),
    whyView(why),
  );
}

function invalidNote(entry: ApplicationEntry | PipelineEntry): Child {
  const isInvalid = fileProblemsOf(entry).some(({ state }) => state === 'invalid');
  return isInvalid && h('p.bad.toned', 'its file is invalid, so what it declared before runs on');
}

function pipelineRow(entry: PipelineEntry): Child {
  const { name, tasks } = entry;
  const state = pipelineState(entry);
  const remarks = tasks.filter(({ reason }) => reason !== '' && state !== 'stopped').slice(0, REMARKS);
  return h(
    'tr',
    { key: name },
    h(
      'td.wide',
      h('a', { href: linkTo('pipeline', name) }, name),
      invalidNote(entry),
      remarks.map((task) => h('p.muted', `${task.name}: ${task.reason}`)),
    ),
    h('td', badge(state)),
    (['backlog', 'executing', 'published', 'failed'] as const).map((field) =>
      h('td.number', count(sum(tasks, field))),
    ),
    h('td.number', controls(name, state === 'stopped')),
  );
}

function applicationRow(entry: ApplicationEntry): Child {
  const { name, state, version, restarts, reason } = entry;
  return h(
    'tr',
    { key: name },
    h(
      'td.wide',
      h('a', { href: linkToApplication(name) }, name),
      invalidNote(entry),
      reason && h('p.muted', reason),
    ),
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
  const isWhole = history.forgottenAt(route.at).length === 0;
  const tasks = pipelines.flatMap((pipeline) => pipeline.tasks);
  const running = applications.filter(({ state }) => state === 'running').length;
  const events = latest(history.events, route.at, Infinity)
    .filter(({ event }) => passesFilter(event.application ?? '', event.pipeline ?? '', event.message))
    .slice(0, EVENTS);
  const shownTroubles = troubles.filter(({ entry, part = '', state }) =>
    passesFilter(entry.name, part, state),
  );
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
      troubles.length > 0 ? 'see why below' : isWhole ? 'all is well' : 'of what is still kept',
      troubles[0]?.tone ?? (isWhole ? 'good' : 'quiet'),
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
