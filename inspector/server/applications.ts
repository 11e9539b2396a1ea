import type { ApplicationSpec } from '../../machines/applications/spec.ts';
import { historyOf } from '../../machines/applications/version/history.ts';
import type { ApplicationRecord } from '../../machines/applications/version/record.ts';
import { compare, type Difference } from '../../machines/desired/differences.ts';
import { NotFound } from '../../machines/kit/errors.ts';
import type { VersionCard } from '../format.ts';
import { REMOVED, type Redactor, type SampleLimits } from '../redaction.ts';
import { askEngine, type Live } from './agent.ts';
import { type Calls, json, parameter } from './replies.ts';

const SAMPLE_MS = 500;
const SHOWN: SampleLimits = { depth: 6, items: 30, values: 100 };
/** That one of these changed is shown, and not how. */
const PRIVATE_FIELD = /\.(env|files|variables)(\.|$)/;

function differencesOf(redactor: Redactor, before: ApplicationSpec, after: ApplicationSpec): Difference[] {
  return compare(before, after).differences.map(({ field, from, to }) => {
    const shown = (value: unknown): unknown =>
      value !== undefined && PRIVATE_FIELD.test(field) ? REMOVED : redactor.summary(value, SHOWN);
    return { field, from: shown(from), to: shown(to) };
  });
}

/** Newest first. */
function versionsOf(redactor: Redactor, record: ApplicationRecord): VersionCard[] {
  const specs = [...(record.past ?? []).toReversed(), record.current].map((release) => release?.spec);
  const cards = historyOf(record).map(({ pins: _, ...entry }, index) => {
    const [before, spec] = [specs[index - 1], specs[index]];
    const differences = before && spec && differencesOf(redactor, before, spec);
    return { ...entry, isKept: spec !== undefined, differences };
  });
  return cards.reverse();
}

export function applicationCalls({ control, overview, redactor }: Live): Calls {
  return {
    'GET versions'(request) {
      const name = parameter(request, 'name');
      const context = overview.applications.contextOf(name);
      if (context === undefined) throw new NotFound(`no application is named "${name}"`);
      return json(versionsOf(redactor, context.record));
    },
    async 'GET usage'(request) {
      const name = parameter(request, 'name');
      return json(await askEngine((signal) => control.stats({ name, sampleMs: SAMPLE_MS }, signal)));
    },
  };
}
