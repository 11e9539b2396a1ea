import type { Difference } from '../../../machines/desired/differences.ts';
import type { ApplicationEntry, VersionCard } from '../../format.ts';
import { actionButton, rollBack } from '../actions.ts';
import { remote } from '../remote.ts';
import { isPresent } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, badge, card, empty } from '../ui/parts.ts';
import { dayAndTime } from '../ui/words.ts';

const TONES = {
  current: 'good',
  superseded: 'quiet',
  unproven: 'quiet',
  failed: 'bad',
  'rolled-back': 'warn',
} as const;

function differenceView({ field, from, to }: Difference): Child {
  const shown = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
  return h(
    'li',
    h('span.muted', field),
    from !== undefined && h('del.bad', `− ${shown(from)}`),
    to !== undefined && h('ins.good', `+ ${shown(to)}`),
  );
}

function versionView(
  name: string,
  { version, at, outcome, images, isKept, differences }: VersionCard,
): Child {
  const mayReturn = isKept && outcome !== 'current';
  return h(
    'li',
    h(
      'header.heading',
      h('code', version),
      badge(outcome, TONES[outcome]),
      h('span.muted', [at && dayAndTime(new Date(at)), ...images].filter(Boolean).join(', ')),
      h(
        'span.controls',
        mayReturn && actionButton('Roll back', () => rollBack(name, version), `Roll back to ${version}`),
      ),
    ),
    differences?.length === 0 && h('p.muted', 'The same manifest as before, with other images or secrets.'),
    differences && h('ul.differences', differences.map(differenceView)),
  );
}

export function versionsCard({ name, version, state }: ApplicationEntry): Child {
  return card(
    'Versions',
    h('span.muted', isPresent() ? 'each with what it changed' : 'as of now'),
    answered(remote<VersionCard[]>('versions', { name }, `${version} ${state}`), (versions) =>
      versions.length === 0
        ? empty('No version has run yet')
        : h(
            'ol.rows',
            versions.map((each) => versionView(name, each)),
          ),
    ),
  );
}
