import type { AIMED } from '../simulator/aimed.ts';

export interface Bug {
  readonly name: string;
  readonly file: string;
  /** Each text must stand in the file exactly once. */
  readonly edits: readonly (readonly [from: string, to: string])[];
  /** For a race that is too rare for the usual scenarios. */
  readonly aim?: keyof typeof AIMED;
}

const bug = (name: string, file: string, from: string, to: string, aim?: Bug['aim']): Bug => ({
  name,
  file,
  edits: [[from, to]],
  aim,
});

export const BUGS: readonly Bug[] = [
  bug(
    'skip the "still latest" guard',
    'machines/application/setup.ts',
    '=> !facts.stillLatest(context),',
    '=> !context.record.current,',
  ),
  bug(
    'start before the old version is gone',
    'machines/application/facts.ts',
    'if (!record.current) return [];',
    'return [];',
  ),
  bug(
    'trust the engine to lose no event',
    'machines/application/watcher.ts',
    "after: { slowTimer: 'listing' },",
    '',
  ),
  bug(
    'overlook a changed secret',
    'machines/application/supervisor.ts',
    "'secret.changed': { actions: 'tellUsersOfSecret' },",
    '',
  ),
  bug(
    'forget a stop in a restart',
    'machines/application/succession.ts',
    '    record,\n    loaded: true,',
    '    record: { ...record, stopped: false },\n    loaded: true,',
  ),
  bug(
    'acknowledge an apply without storing it',
    'actors/sources/store.ts',
    'await this.#deps.catalog.put(CATALOG_KEY, catalog);',
    'void 0;',
  ),
  {
    name: 'publish before the commit is saved',
    file: 'machines/pipeline/task-rules.ts',
    edits: [
      ['publishable({ ledger, saved }', 'publishable({ ledger, ledger: saved }'],
      ['mayPublish({ ledger, saved }', 'mayPublish({ ledger, ledger: saved }'],
    ],
  },
  bug(
    'release what could not be published',
    'machines/pipeline/publisher.ts',
    "entry: 'noteTrouble', after: { outageBackoff: 'choosing' }",
    "entry: 'noteTrouble', always: 'done'",
  ),
  bug(
    'start a run before its cut is saved',
    'machines/pipeline/task-rules.ts',
    'return isSaved ? next : undefined;',
    'return next;',
  ),
  bug(
    'drop the fence',
    'actors/pipelines/link-effects.ts',
    'journal.append(writer, revision,',
    'journal.append(writer, (await journal.latest(signal))?.revision ?? 0,',
  ),
  bug(
    'publish out of order',
    'machines/pipeline/task-rules.ts',
    'if (outcome === undefined) break;',
    'if (outcome === undefined) continue;',
  ),
  bug(
    'lose slots on recovery',
    'machines/pipeline/ledger.ts',
    '({ fresh }) => fresh || rereads',
    '() => false',
  ),
  bug(
    'collect a live run',
    'machines/pipeline/collector.ts',
    'disposalsOf([...liveTags(before), ...dropped], after)',
    'disposalsOf([...liveTags(before), ...dropped], { ...after, open: [] })',
  ),
  bug(
    'leave finished containers',
    'actors/pipelines/cleanup-effects.ts',
    'if (!keepContainer) await',
    'if (false) await',
  ),
  bug('sweep a needed payload', 'actors/pipelines/references.ts', 'yield* refsOf(inputs);', 'void inputs;'),
  bug(
    'trim values that were not read',
    'actors/pipelines/retention-effects.ts',
    '.last, ...cursors)',
    '.last)',
  ),
  bug(
    'lose a failed snapshot',
    'machines/pipeline/publisher.ts',
    "{ guard: 'someFailed', target: 'settingAside' },",
    '',
  ),
  bug(
    'ignore the key of a push',
    'actors/pipelines/inbox-values.ts',
    'cuts }, scoped,',
    'cuts }, undefined,',
  ),
  bug(
    'miss a value that comes during a read',
    'machines/pipeline/input.ts',
    "on: { 'log.grew': { actions: assign({ stale: true }) } },",
    "on: { 'log.grew': { actions: assign({ stale: ({ self }) => self.getSnapshot().matches('caughtUp') }) } },",
  ),
  bug(
    'charge a retry for an outage',
    'machines/pipeline/patience.ts',
    'return errorOf(event) instanceof Unavailable;',
    "return messageOf(errorOf(event)) !== 'the call failed' && errorOf(event) instanceof Unavailable;",
  ),
  bug(
    'reuse the cached result of other inputs',
    'actors/pipelines/cache-effects.ts',
    'values.map(({ uri }) => contentOf(uri))',
    'values.length',
  ),
  bug(
    "leave a run's listener open",
    'actors/pipelines/executor-calls.ts',
    '(listener) => listener.close()',
    '() => {}',
  ),
  bug(
    'leave the late container of a task that has moved',
    'actors/pipelines/cleanup-effects.ts',
    'if (!stage.hasAbandonedRuns) return;',
    'return;',
    'lateRun',
  ),
  bug(
    'leave the late container of a worker that has gone',
    'machines/pipeline/worker.ts',
    'assign({ mayHaveStray: true })',
    'assign({ mayHaveStray: false })',
    'lateWorker',
  ),
  bug(
    'sweep what an unanswered append names',
    'actors/pipelines/references.ts',
    'yield* urisInUnanswered(stage, task, signal);',
    '',
    'lateCommit',
  ),
];
