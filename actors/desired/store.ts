import { announcements } from '../../machines/desired/announcements.ts';
import {
  CATALOG_VERSION,
  type Catalog,
  DEVICE_ADDRESS,
  versionNeeded,
} from '../../machines/desired/catalog.ts';
import type { SourcesEvent } from '../../machines/desired/sources.machine.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { Turns } from '../../machines/kit/turns.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import { describeProblem, type Problem } from '../ports/manifests.ts';
import { CATALOG_KEY, type SourcesDeps } from './deps.ts';
import { type Plan, sameJson } from './plan.ts';
import { createVault, type SecretStores } from './secrets.ts';

const NO_KEYS: ReadonlySet<string> = new Set();

function filesInUse({ entries, files = {} }: Catalog): Catalog['files'] {
  const used = new Set(
    entries.flatMap(({ source, digest, document }) =>
      source === undefined && document.spec.kind === 'Application' ? digest : [],
    ),
  );
  const kept = Object.entries(files).filter(([digest]) => used.has(digest));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** The desired state in memory and on disk. A change is stored before anyone hears of it. */
export class DesiredStore {
  readonly vault: SecretStores;
  /** Set for good once the agent is on its way out. */
  closed = false;

  readonly #deps: SourcesDeps;
  #plan: Plan;
  #isLoaded = false;
  readonly #turns = new Turns();
  #listener?: (event: SourcesEvent) => void;
  #announced?: Catalog;
  readonly #changedSecrets = new Set<string>();
  /** Problems that are no part of the plan, by what they are about. */
  readonly #remarks = new Map<string, readonly Problem[]>();
  #reported: ReadonlySet<string> = new Set();

  constructor(deps: SourcesDeps) {
    this.#deps = deps;
    const survey = new Map(deps.sources.map(({ name }) => [name, { files: new Map(), exhaustive: false }]));
    const catalog = { version: 1, complete: survey.size === 0, entries: [], holds: [] };
    this.#plan = { catalog, survey, proposals: new Map(), problems: [] };
    this.vault = createVault(
      deps.secrets,
      (source) => survey.has(source),
      (name) => {
        if (this.#announced) this.#changedSecrets.add(name);
        this.#announce(NO_KEYS);
      },
    );
  }

  get plan(): Plan {
    return this.#plan;
  }

  get variables(): Labels {
    const { address } = this.#plan.catalog;
    return { ...(address !== undefined && { [DEVICE_ADDRESS]: address }), ...this.#deps.variables };
  }

  /** Changes take turns, so each one starts from what the one before it left. */
  inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    return this.#turns.next(change);
  }

  async load(): Promise<void> {
    if (this.#isLoaded) return;
    const stored = await this.#deps.catalog.get(CATALOG_KEY);
    if (stored && stored.version > CATALOG_VERSION) {
      throw new Refused(
        `the desired state was written by a newer Troupe (format ${stored.version}; this one reads up to ${CATALOG_VERSION}). Upgrade Troupe, or use another --state-dir`,
      );
    }
    const catalog = stored ?? this.#plan.catalog;
    const complete = catalog.complete || this.#plan.survey.size === 0;
    this.#plan = { ...this.#plan, catalog: { ...catalog, complete } };
    this.#isLoaded = true;
    for (const source of new Set(catalog.entries.map((entry) => entry.source))) {
      if (source === undefined || this.#plan.survey.has(source)) continue;
      const message = `${source} is not followed in this run; what it declared is kept until it is deleted`;
      this.#deps.environment.report({ type: 'source.kept', level: 'info', message });
    }
  }

  /** Call it in turn. The keys in `again` are declared even if they have not changed. */
  async commit(next: Plan, again = NO_KEYS): Promise<void> {
    const catalog = {
      ...next.catalog,
      version: versionNeeded(next.catalog),
      address: this.variables[DEVICE_ADDRESS],
      files: filesInUse(next.catalog),
    };
    for (const digest of Object.keys(this.#plan.catalog.files ?? {}))
      if (!catalog.files?.[digest]) this.#remarks.delete(digest);
    if (!sameJson(catalog, this.#plan.catalog)) await this.#deps.catalog.put(CATALOG_KEY, catalog);
    const before = this.#plan.proposals;
    this.#plan = { ...next, catalog };
    const renewed = [...before.keys(), ...next.proposals.keys()].filter(
      (key) => !sameJson(before.get(key), next.proposals.get(key)),
    );
    for (const key of renewed) this.#remarks.delete(key);
    this.#announce(again);
    if (renewed.some((key) => next.proposals.has(key))) this.#listener?.({ type: 'store.proposed' });
    this.#reportNewProblems();
  }

  /** Tells `listener` all that is declared, and from then on each change. */
  follow(listener: (event: SourcesEvent) => void): () => void {
    this.#listener = listener;
    this.#announce('all');
    if (this.#plan.proposals.size > 0) listener({ type: 'store.proposed' });
    return () => {
      if (this.#listener === listener) this.#listener = undefined;
    };
  }

  /** `about` is a source's name, or the key of a proposal, which takes its remarks with it when it goes. */
  remark(about: string, problems: readonly Problem[]): void {
    if (sameJson(problems, this.#remarks.get(about) ?? [])) return;
    this.#remarks.set(about, problems);
    this.#reportNewProblems();
  }

  problems(): Problem[] {
    const files = [...this.#plan.survey.values()].flatMap((view) => [...view.files.values()]);
    const all = [
      ...files.flatMap(({ problems }) => problems),
      ...this.#plan.problems,
      ...[...this.#remarks.values()].flat(),
    ];
    return [...new Map(all.map((problem) => [describeProblem(problem), problem])).values()];
  }

  /** By problem, the manifest whose reading found it, as a Compose file's finds those of its override. */
  finders(): Map<Problem, string> {
    const files = [...this.#plan.survey.values()].flatMap((view) => [...view.files]);
    return new Map(files.flatMap(([file, { problems }]) => problems.map((problem) => [problem, file])));
  }

  #announce(again: ReadonlySet<string> | 'all'): void {
    const listener = this.#listener;
    if (!listener) return;
    const changes = announcements(this.#announced, this.#plan.catalog, again);
    for (const name of this.#changedSecrets) changes.push({ type: 'secret.changed', name });
    this.#announced = this.#plan.catalog;
    this.#changedSecrets.clear();
    for (const change of changes) listener({ type: 'store.changed', change });
  }

  #reportNewProblems(): void {
    const problems = new Map(this.problems().map((problem) => [describeProblem(problem), problem.severity]));
    for (const [message, severity] of problems) {
      if (this.#reported.has(message)) continue;
      const level = ({ error: 'error', warning: 'warn', note: 'info' } as const)[severity];
      this.#deps.environment.report({ type: `manifest.${severity}`, level, message });
    }
    this.#reported = new Set(problems.keys());
  }
}
