import { type ActorRefFrom, type AnyActorRef, waitFor } from 'xstate';
import { deleted, type Entry } from '../../machines/desired/catalog.ts';
import { titleOf } from '../../machines/desired/identity.ts';
import { namesSecret } from '../../machines/desired/passwords.ts';
import { sharedVolumes } from '../../machines/desired/sharing.ts';
import type { sourcesMachine } from '../../machines/desired/sources.machine.ts';
import { NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { byKey } from '../../machines/kit/sorting.ts';
import { apply } from '../desired/apply.ts';
import type { SourcesDeps } from '../desired/deps.ts';
import type { Intake } from '../desired/intake.ts';
import { plan } from '../desired/plan.ts';
import type { DesiredStore } from '../desired/store.ts';
import type { Explanation } from '../ports/control.ts';
import type { Declared, DesiredControl, SourceError } from '../ports/desired.ts';
import { describeProblem, type Problem } from '../ports/manifests.ts';

type SourcesRef = ActorRefFrom<typeof sourcesMachine>;

const nameOf = ({ document: { spec } }: Entry): Declared => ({ kind: spec.kind, name: spec.name });

function asSourceError({ file, line, field, message }: Problem): SourceError {
  return {
    file,
    message: [line === undefined ? '' : `line ${line}`, field, message].filter(Boolean).join(': '),
  };
}

function explanationOf(name: string, problem: Problem): Explanation {
  const reason = describeProblem(problem);
  return problem.severity === 'error'
    ? { name, state: 'invalid', reason, advice: 'Mend the file. What it declared before runs on.' }
    : { name, state: 'warning', reason };
}

export function desiredControl(
  deps: SourcesDeps,
  store: DesiredStore,
  intakes: readonly Intake[],
  current: () => AnyActorRef | undefined,
): DesiredControl {
  const actor = (): SourcesRef | undefined => current() as SourcesRef | undefined;

  async function loaded(signal?: AbortSignal): Promise<void> {
    const ref = actor();
    if (!ref) throw new Unavailable('the sources are being started again; try again in a moment');
    const snapshot = await waitFor(ref, (now) => now.matches('serving') || now.context.outage !== undefined, {
      signal,
    });
    if (!snapshot.matches('serving')) throw new Refused(snapshot.context.outage?.reason);
  }

  async function inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    await loaded();
    return store.inTurn(change);
  }

  async function withdraw(entries: readonly Entry[], complete: boolean): Promise<Declared[]> {
    const { catalog, survey } = store.plan;
    const keys = new Set(entries.map(({ key }) => key));
    await store.commit(await plan(deps, { ...deleted(catalog, keys, survey), complete }, survey));
    return entries.map(nameOf);
  }

  async function withdrawForExit(): Promise<Declared[]> {
    const { catalog } = store.plan;
    await store.commit(await plan(deps, { ...catalog, entries: [], holds: [] }, new Map()));
    store.closed = true;
    return catalog.entries.map(nameOf);
  }

  return {
    loaded,
    async apply(files, options = {}) {
      await loaded();
      if (store.closed) throw new Unavailable('the agent is stopping');
      return apply(deps, store, intakes, files, options);
    },
    delete: (name) =>
      inTurn(() => {
        const { entries, complete } = store.plan.catalog;
        const named = entries.filter(({ document }) => document.spec.name === name);
        if (named.length > 0) return withdraw(named, complete);
        const near = entries.map(nameOf).find((other) => other.name.toLowerCase() === name.toLowerCase());
        throw new NotFound(
          `nothing is named "${name}"; ${near ? `did you mean "${near.name}"?` : '"troupe status" lists what is declared'}`,
        );
      }),
    // After `down` nothing is wanted, whatever an unread source may hold.
    down: ({ final = false } = {}) =>
      inTurn(() => (final ? withdrawForExit() : withdraw(store.plan.catalog.entries, true))),
    declared: () => store.plan.catalog.entries.filter(({ declared }) => declared).map(nameOf),
    errors() {
      const now = actor()?.getSnapshot();
      const { failing = [] } = now?.context ?? {};
      const reason = (now?.matches('loading') && now.context.outage?.reason) || '';
      return [
        ...(reason ? [{ file: 'agent', message: reason }] : []),
        ...failing.map((source) => ({ file: source.name, message: source.reason })),
        ...store
          .problems()
          .filter(({ severity }) => severity === 'error')
          .map(asSourceError),
      ];
    },
    manifests: () => store.plan.catalog.entries.map(({ document }) => document),
    why(asked) {
      const only = asked?.split('/')[0];
      const problems = store.problems().filter(({ severity }) => severity !== 'note');
      const finders = store.finders();
      const files = new Map(problems.map((problem) => [problem, finders.get(problem) ?? problem.file]));
      const namesIn = new Map([...files.values()].map((file) => [file, new Set<string>()]));
      for (const { document } of store.plan.catalog.entries)
        namesIn.get(document.file)?.add(document.spec.name);
      return [...files].flatMap(([problem, file]) =>
        [...(namesIn.get(file) ?? [])]
          .filter((name) => name === (problem.document ?? name) && name === (only ?? name))
          .map((name) => explanationOf(name, problem)),
      );
    },
    sharedVolumes() {
      const remarks = new Map<string, string[]>();
      for (const { entry, remark } of sharedVolumes(store.plan.catalog.entries)) {
        const { name } = entry.document.spec;
        remarks.set(name, [...(remarks.get(name) ?? []), remark]);
      }
      return remarks;
    },

    setSecret: (name, secret) => inTurn(() => store.vault.set(name, secret)),
    removeSecret: (name, force) =>
      inTurn(async () => {
        const users = store.plan.catalog.entries.flatMap(({ declared }) =>
          declared && namesSecret(declared, name) ? titleOf(declared) : [],
        );
        if (users.length > 0 && !force && (await deps.secrets.get(name).catch(() => undefined)))
          throw new Refused(
            `secret "${name}" is in use by ${users.join(', ')}; to remove it anyway, add --force`,
          );
        await store.vault.remove(name);
      }),
    async secrets() {
      const stored = [...(await deps.secrets.all())].sort(byKey);
      return stored.map(([name, { type }]) => (type ? { name, type } : { name }));
    },
  };
}
