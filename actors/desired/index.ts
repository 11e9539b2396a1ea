import { assign, fromCallback, fromPromise } from 'xstate';
import { defaultSourcesSettings } from '../../machines/desired/settings.ts';
import { sourceMachine } from '../../machines/desired/source.machine.ts';
import { sourcesMachine } from '../../machines/desired/sources.machine.ts';
import type { Branch } from '../ports/branch.ts';
import { desiredControl } from '../control/desired.ts';
import type { DesiredControl } from '../ports/desired.ts';
import { readAgain } from './applied-files.ts';
import type { SourcesDeps } from './deps.ts';
import { Intake } from './intake.ts';
import { plan } from './plan.ts';
import { DesiredStore } from './store.ts';
import { vet } from './vet.ts';

export type { Catalog } from '../../machines/desired/catalog.ts';
export type { Source } from '../ports/source.ts';
export type { SourcesDeps, StoredSecret } from './deps.ts';
export { createSecrets } from './secrets.ts';

/** The branch that merges files, APIs and `apply` into one stored desired state. */
export function createSources(deps: SourcesDeps): Branch<DesiredControl> {
  const settings = { ...defaultSourcesSettings, ...deps.settings };
  const store = new DesiredStore(deps);
  const intakes = new Map(
    deps.sources.map((each) => [each.name, new Intake(each, deps, store, settings.settleMs)]),
  );
  const intakeOf = ({ name }: { name: string }): Intake => intakes.get(name) as Intake;

  const source = sourceMachine.provide({
    actors: {
      watch: fromCallback(({ input, sendBack }) =>
        intakeOf(input).source.watch?.(() => sendBack({ type: 'source.stirred' })),
      ),
      fetch: fromPromise(({ input, signal }) => intakeOf(input).fetch(signal)),
      merge: fromPromise(({ input }) => intakeOf(input).merge()),
    },
  });

  async function load(): Promise<void> {
    await store.load();
    const planned = await plan(deps, await readAgain(deps, store), store.plan.survey);
    // A full disk must not keep what is stored from being declared.
    await store.commit(planned).catch(() => {});
  }

  const logic = sourcesMachine.provide({
    actors: {
      source,
      load: fromPromise(() => store.inTurn(load)),
      announce: fromCallback(({ sendBack }) => store.follow(sendBack)),
      vet: fromPromise(() => vet(deps, store)),
    },
    actions: {
      configure: assign({
        settings,
        sources: [...intakes.values()].map(({ source: { name, local, pollMs } }) => ({
          name,
          local,
          pollMs,
          jitter: deps.environment.random(),
        })),
      }),
      report: (_, notice) => deps.environment.report(notice),
    },
  });

  return { logic, control: (current) => desiredControl(deps, store, [...intakes.values()], current) };
}
