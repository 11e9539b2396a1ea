import { save } from '../actions.ts';
import { token } from '../api.ts';
import { msOf, NOW } from '../model/moments.ts';
import { linkTo, route } from '../route.ts';
import { connection, history, isRecording } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, iconButton } from '../ui/parts.ts';
import { toggleTheme } from '../ui/theme.ts';
import { clock, counted, dateAndTime, dayAndTime } from '../ui/words.ts';

export const TABS = [
  { view: '', label: 'Overview', also: ['application', 'pipeline', 'value'] },
  { view: 'actor', label: 'Actors', also: [] },
  { view: 'timeline', label: 'Timeline', also: [] },
];

function status(): Child {
  const { state } = connection;
  if (state === 'gone' || state === 'denied') return badge('Disconnected', 'bad');
  if (state === 'loading') return badge('Loading', 'quiet');
  if (state === 'recording') return badge('Recording', 'busy');
  return route.at === NOW ? badge('Live', 'good') : badge('Paused', 'warn');
}

function gapNote(): Child {
  const { gaps } = history;
  const title = `Nothing was recorded before ${gaps
    .slice(-5)
    .map(({ at }) => clock(at))
    .join(', ')}`;
  return gaps.length > 0 && h('span.badge.warn', { title }, counted(gaps.length, 'gap'));
}

export function topBar(): Child {
  const { about, state } = connection;
  const offered = [
    ...TABS,
    ...(about?.isHub ? [{ view: 'fleet', label: 'Fleet', also: [] }] : []),
    ...(about?.isBundle ? [{ view: 'bundle', label: 'Bundle', also: [] }] : []),
  ];
  const tabs = offered.map(({ view, label, also }, index) => {
    const isCurrent = [view, ...also].includes(route.view);
    return h(
      'a',
      {
        href: linkTo(view),
        title: index < TABS.length ? `Key: ${index + 1}` : undefined,
        'aria-current': isCurrent && 'page',
      },
      label,
    );
  });
  const stately = `/inspector/stately?token=${encodeURIComponent(token)}`;
  const source = about?.file
    ? `${about.file}, until ${dateAndTime(new Date(msOf(history.clock)))}`
    : history.agent;
  return h(
    'header.top',
    h('a.brand', { href: linkTo('') }, h('img', { src: '/inspector/assets/icon.svg', alt: '' }), 'Troupe'),
    h('nav.tabs', { 'aria-label': 'Views' }, tabs),
    h('span.source.muted.label', source),
    gapNote(),
    h('span.status', { role: 'status' }, status()),
    about?.stately && h('a.button', { href: stately, target: '_blank', rel: 'noreferrer' }, 'Stately'),
    !isRecording() && h('button', { disabled: state !== 'live', onclick: () => save('export') }, 'Export'),
    !isRecording() &&
      h('button', { disabled: state !== 'live', onclick: () => save('bundle') }, 'Support bundle'),
    iconButton('theme', 'Light or dark', toggleTheme, 't'),
  );
}

function say(tone: string, title: string, ...rest: Child[]): Child {
  return h('div.banner', { class: tone, role: 'alert' }, h('strong', title), ' ', rest);
}

/** Says so if the moment on show is not wholly known. */
function momentNote(): Child {
  const { at } = route;
  const timeOf = (moment: number): string => dayAndTime(new Date(msOf(moment)));
  if (at < history.start)
    return say(
      'warn',
      'This moment is no longer kept.',
      `The oldest here is ${timeOf(history.start)}.`,
      !isRecording() && ' An export may go further back.',
    );
  const gap = history.gaps.find((each) => each.from < at && at < each.at);
  if (gap)
    return say(
      'warn',
      gap.isRestart ? 'The agent was restarted.' : 'Frames are missing.',
      `Nothing was recorded between ${timeOf(gap.from)} and ${timeOf(gap.at)}. This is how things were before.`,
    );
  const names = history.forgottenAt(at).map((key) => key.replace(/^\w+:/, ''));
  return (
    names.length > 0 && say('warn', 'Part of this moment is no longer kept:', names.slice(0, 10).join(', '))
  );
}

export function banner(): Child {
  const { state, fault } = connection;
  if (state === 'denied')
    return say(
      'bad',
      'The agent refuses this token.',
      'Open the address that ',
      h('code', 'troupe inspect'),
      ' prints.',
    );
  if (state === 'gone')
    return say(
      'bad',
      'The agent is gone.',
      history.clock > 0 && `This is how things were at ${clock(history.clock).slice(0, 8)}. `,
      'Reconnecting…',
    );
  return fault ? say('warn', 'Part of the recording cannot be read:', fault) : momentNote();
}
