import type { Explanation } from '../../../actors/ports/control.ts';
import type { DeviceStatus, RolloutStatus } from '../../../actors/ports/fleet-control.ts';
import type { FleetTrouble } from '../../../actors/ports/fleet-troubles.ts';
import type { FleetSummary } from '../../fleet-format.ts';
import { actionButton, steerRollout } from '../actions.ts';
import { type Tone, toneOf } from '../model/health.ts';
import { NOW } from '../model/moments.ts';
import { FOLLOWING, remote } from '../remote.ts';
import { option, route, setOption } from '../route.ts';
import { type Child, h } from '../ui/dom.ts';
import {
  answered,
  badge,
  card,
  empty,
  excerptPager,
  filterBox,
  keysView,
  table,
  tile,
  whyView,
} from '../ui/parts.ts';
import { count, dayAndTime } from '../ui/words.ts';
import type { View } from './view.ts';

const TONES = new Map<string, Tone>([
  ['offline', 'warn'],
  ['paused', 'warn'],
  ['absent', 'bad'],
  ['active', 'busy'],
  ['completed', 'good'],
  ['online', 'good'],
  ['aborted', 'quiet'],
  ['superseded', 'quiet'],
]);
const tone = (state: string): Tone => TONES.get(state) ?? toneOf(state);

/** A device is asked only when the user wants it, since its link may be metered. */
function troubleView(trouble: FleetTrouble, index: number): Child {
  const { name, state, application, device } = trouble;
  const canAsk = application !== undefined && device !== undefined;
  const isAsked = canAsk && option('why') === name;
  return h(
    'article.trouble',
    { key: `${name} ${index}`, class: tone(state) },
    h(
      'header',
      h('strong', name),
      badge(state, tone(state)),
      canAsk &&
        !isAsked &&
        h(
          'button',
          { onclick: () => setOption('why', name), 'aria-label': `Ask ${device} about ${application}` },
          'Ask the device',
        ),
    ),
    whyView([trouble]),
    isAsked &&
      answered(remote<Explanation[]>('device-why', { device, name: application }, FOLLOWING), whyView),
  );
}

function rolloutRow({ name, revision, state, passed, trying, devices, reason }: RolloutStatus): Child {
  const isUnderWay = state === 'active' || state === 'paused';
  const button = (label: string, key?: string): Child =>
    actionButton(label, () => steerRollout(name, label.toLowerCase()), `${label} ${name}`, key);
  return h(
    'tr',
    { key: name },
    h('td.wide', name, reason && h('p.muted', reason)),
    h('td', badge(state, tone(state))),
    h('td.number', count(revision)),
    h('td', isUnderWay && `${count(passed.length)} of ${count(devices)}`),
    h('td', trying.join(', ')),
    h(
      'td.number',
      isUnderWay &&
        h('span.controls', button(state === 'paused' ? 'Resume' : 'Pause', 'switch'), button('Abort')),
    ),
  );
}

function applicationRow({ name, revision, running }: FleetSummary['applications'][number]): Child {
  return h(
    'tr',
    { key: name },
    h('td.wide', name),
    h('td.number', revision === undefined ? 'none' : count(revision)),
    h(
      'td',
      running.map(([each, devices]) => h('p', `revision ${each} on ${count(devices)}`)),
    ),
  );
}

function deviceRow({ name, online, lastSeen, labels, applications }: DeviceStatus): Child {
  const state = online ? 'online' : 'offline';
  return h(
    'tr',
    { key: name },
    h('td', name),
    h('td', badge(state, tone(state))),
    h('td', keysView(labels)),
    h(
      'td.wide',
      applications.map((each) =>
        h(
          'p',
          `${each.name} `,
          badge(each.state, tone(each.state)),
          each.revision !== undefined && h('span.muted', ` revision ${each.revision}`),
        ),
      ),
    ),
    h('td', lastSeen ? dayAndTime(new Date(lastSeen)) : 'never'),
  );
}

function summaryView({
  revision,
  online,
  known,
  troubleCount,
  troubles,
  rollouts,
  applications,
  devices,
}: FleetSummary): Child {
  const more = troubleCount - troubles.length;
  const underWay = rollouts.filter(({ state }) => state === 'active' || state === 'paused').length;
  return [
    h(
      'div.tiles',
      tile(
        'Needs attention',
        count(troubleCount),
        troubleCount > 0 ? 'see why below' : 'all is well',
        troubles[0] ? tone(troubles[0].state) : 'good',
      ),
      tile('Devices', count(known), `${count(online)} online`),
      tile('Applications', count(applications.length), `${count(underWay)} rolling out`),
      tile('Revision', count(revision), 'of the desired state'),
    ),
    h(
      'div.stack',
      troubles.length > 0 &&
        card(
          'Needs attention',
          more > 0 && h('span.muted', `and ${count(more)} more, first among the devices`),
          troubles.map(troubleView),
        ),
      rollouts.length > 0 &&
        card(
          'Rollouts',
          undefined,
          table(['Application', 'State', '#Revision', 'Passed', 'Trying', ''], rollouts.map(rolloutRow)),
        ),
      applications.length > 0 &&
        card(
          'Versions',
          undefined,
          table(['Application', '#Wanted', 'Running'], applications.map(applicationRow)),
        ),
      card(
        'Devices',
        undefined,
        known === 0
          ? empty('No devices', 'Add one with ', h('code', 'troupe fleet enrol'), '.')
          : table(['Name', 'State', 'Labels', 'Applications', 'Last seen'], devices.items.map(deviceRow)),
        excerptPager('skip', devices),
      ),
    ),
  ];
}

export function fleetView(): View {
  const answer = remote<FleetSummary>('fleet', { q: option('q'), skip: option('skip') }, FOLLOWING);
  const title = answer.value ? `Fleet ${answer.value.fleet}` : 'Fleet';
  const present = (): Child => [
    answer.value && answer.error && h('p.bad.toned', `This may be out of date: ${answer.error}`),
    answered(answer, summaryView),
  ];
  return {
    title,
    content: h(
      'div.page',
      h('header.heading', h('h1', title), filterBox('Filter devices by name or label', 'q', 'skip')),
      route.at === NOW
        ? present()
        : empty('Only the present is known of a fleet', "Each rollout's steps are under Actors."),
    ),
  };
}
