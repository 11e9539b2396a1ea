import { fromPromise } from 'xstate';
import type { applicationEffects, supervisorEffects } from '../../machines/applications/effects.ts';
import { membersOf } from '../../machines/applications/placement.ts';
import { blankRecord } from '../../machines/applications/version/record.ts';
import { secretsOfMember, workloadSecrets } from '../../machines/applications/version/version.ts';
import { Corrupt } from '../../machines/kit/errors.ts';
import type { ApplicationsDeps } from './deps.ts';
import type { PreviousLogs } from './previous-logs.ts';
import type { Vault } from './vault.ts';

type Effects = Pick<typeof applicationEffects, 'load' | 'save' | 'forget'> & typeof supervisorEffects;

const keyOf = (name: string): string => `application/${name}`;

/** The effects that read and write applications' records. */
export function recordEffects(
  { records, environment }: ApplicationsDeps,
  vault: Vault,
  previous: PreviousLogs,
): Effects {
  return {
    load: fromPromise(async ({ input: { name } }) => {
      try {
        const stored = await records.get(keyOf(name));
        const record = stored?.kind === 'application' ? stored.record : blankRecord;
        // A log can be cleared of secrets only once their values are known, and a dead workload's is read at once.
        const spec = record.current?.spec;
        for (const uses of spec ? [workloadSecrets(spec), ...membersOf(spec).map(secretsOfMember)] : [])
          if (uses.length > 0) await vault.resolve(name, uses).catch(() => {});
        return record;
      } catch (error) {
        if (!(error instanceof Corrupt)) throw error;
        // The runtime still knows what runs, and nobody may be there to mend the file.
        const message = `starting a new record: ${error.message}`;
        environment.report({ type: 'application.record-lost', level: 'error', message, application: name });
        return blankRecord;
      }
    }),

    save: fromPromise(async ({ input: { name, record, promotes } }) => {
      await records.put(keyOf(name), { kind: 'application', name, record });
      return { record, promotes };
    }),

    forget: fromPromise(async ({ input: { name } }) => {
      await previous.forget(name);
      await records.delete(keyOf(name));
    }),

    recall: fromPromise(async () =>
      [...(await records.all()).values()].flatMap((stored) =>
        stored.kind === 'application' ? stored.name : [],
      ),
    ),
  };
}
