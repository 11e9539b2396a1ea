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

const POLICIES = 'machines/pipelines/policies';

export const BUGS: readonly Bug[] = [
  bug(
    'give a candidate to every device',
    'machines/fleet/assignment.ts',
    'isUnderWay(rollout) && admitted.has(device)',
    'isUnderWay(rollout)',
    'rollouts',
  ),
  bug(
    'pass a stage without its soak',
    'machines/fleet/rollouts/decide.ts',
    "facts.view.running > 0 && !isUp(facts, 'soaking')",
    'facts.view.running < 0',
    'rollouts',
  ),
  bug(
    'make the canary as large as a batch',
    'machines/fleet/rollouts/stages.ts',
    'stages === 0 && canary !== undefined',
    'stages < 0 && canary !== undefined',
    'rollouts',
  ),
  bug(
    'skip the "still latest" guard',
    'machines/applications/application/vocabulary.ts',
    '=> !is.stillLatest(context),',
    '=> !context.record.current,',
  ),
  bug(
    'start before the old version is gone',
    'machines/applications/application/conditions.ts',
    'if (!record.current) return [];',
    'return [];',
  ),
  bug(
    'start before the job has succeeded',
    'machines/applications/application/order.ts',
    "return phase === 'staying' && last?.kind === 'exited';",
    "return phase !== 'pending';",
  ),
  bug(
    'keep a container that has changed',
    'machines/applications/version/carrying.ts',
    'unchanged.has(name) && imageOf(before, name) === imageOf(after, name)',
    'name',
  ),
  bug(
    'trust the engine to lose no event',
    'machines/applications/watcher.machine.ts',
    "after: { slowTimer: 'listing' },",
    '',
  ),
  bug(
    'overlook a changed secret',
    'machines/applications/supervisor.machine.ts',
    "'secret.changed': { actions: 'tellUsersOfSecret' },",
    '',
  ),
  bug(
    'forget a stop in a restart',
    'machines/applications/version/record-changes.ts',
    '    record,\n    loaded: true,',
    '    record: { ...record, stopped: false },\n    loaded: true,',
  ),
  bug(
    'acknowledge an apply without storing it',
    'actors/desired/store.ts',
    'await this.#deps.catalog.put(CATALOG_KEY, catalog);',
    'void 0;',
  ),
  {
    name: 'publish before the commit is saved',
    file: 'machines/pipelines/task/decide.ts',
    edits: [
      ['publishable({ ledger, saved }', 'publishable({ ledger, ledger: saved }'],
      ['holds: ({ ledger, saved }) =>', 'holds: ({ ledger, ledger: saved }) =>'],
    ],
  },
  bug(
    'release what could not be published',
    'machines/pipelines/task/publisher.machine.ts',
    '      ],\n      onRefused: asOutage,',
    "      ],\n      otherwise: 'done',",
  ),
  bug(
    'start a run before its cut is saved',
    'machines/pipelines/task/decide.ts',
    '(facts) => !isJournalled(facts, nextInTurn(facts))',
    '() => false',
  ),
  bug(
    'drop the fence',
    'actors/pipelines/task/link-effects.ts',
    'journal.append(writer, revision,',
    'journal.append(writer, (await journal.latest(signal))?.revision ?? 0,',
  ),
  bug(
    'publish out of order',
    'machines/pipelines/task/decide.ts',
    'if (isUnfinished(snapshot)) break;',
    'if (isUnfinished(snapshot)) continue;',
  ),
  bug(
    'lose slots on recovery',
    'machines/pipelines/task/resume.ts',
    'return { slots: policy.resume(slots) }',
    'return { slots: policy.resume({}) }',
  ),
  bug(
    'collect a live run',
    'machines/pipelines/task/collector.machine.ts',
    'disposalsOf([...liveTags(before), ...dropped], after)',
    'disposalsOf([...liveTags(before), ...dropped], { ...after, open: [] })',
  ),
  bug(
    'leave finished containers',
    'actors/pipelines/task/collector.effects.ts',
    'if (!keepContainer) await',
    'if (false) await',
  ),
  bug(
    'sweep a needed payload',
    'actors/pipelines/retention/references.ts',
    'yield* urisInContents(stage, snapshot);',
    'void snapshot;',
  ),
  bug(
    'leave a payload out of a summary',
    'actors/pipelines/retention/summary.ts',
    'payloads: [...payloads]',
    'payloads: [...payloads].slice(1)',
  ),
  bug(
    'trim values that were not read',
    'actors/pipelines/retention/retention.effects.ts',
    '.last, ...cursors)',
    '.last)',
  ),
  bug(
    'lose a failed snapshot',
    'machines/pipelines/task/publisher.machine.ts',
    "{ guard: 'someFailed', target: 'settingAside' },",
    '',
  ),
  bug(
    'ignore the key of a push',
    'actors/pipelines/task/inbox-values.ts',
    'cuts }, scoped,',
    'cuts }, undefined,',
  ),
  bug(
    'miss a value that comes during a read',
    'machines/pipelines/task/input.machine.ts',
    "on: { 'log.grew': { actions: assign({ stale: true }) } },",
    "on: { 'log.grew': { actions: assign({ stale: ({ self }) => self.getSnapshot().matches('caughtUp') }) } },",
  ),
  bug(
    'charge a retry for an outage',
    'machines/kit/outage.ts',
    'return error instanceof Refused;',
    "return error instanceof Refused || messageOf(error) === 'the call failed';",
  ),
  bug(
    'reuse the cached result of other inputs',
    'actors/pipelines/snapshot/cache-effects.ts',
    'values.map(({ uri }) => contentOf(uri))',
    'values.length',
  ),
  bug(
    "leave a run's listener open",
    'actors/pipelines/runners/executor-calls.ts',
    '(listener) => listener.close()',
    '() => {}',
  ),
  bug(
    'leave the late container of a task that has moved',
    'actors/pipelines/task/collector.effects.ts',
    'if (!stage.hasAbandonedRuns) return;',
    'return;',
    'lateRun',
  ),
  bug(
    'leave the late container of a worker that has gone',
    'machines/pipelines/runners/worker.machine.ts',
    'assign({ mayHaveStray: true })',
    'assign({ mayHaveStray: false })',
    'lateWorker',
  ),
  bug(
    'sweep what an unanswered append names',
    'actors/pipelines/retention/references.ts',
    'yield* urisInUnanswered(stage, task, signal);',
    '',
    'lateCommit',
  ),
  bug(
    'let a batch wait for ever',
    `${POLICIES}/batch/index.ts`,
    'waitMs === undefined ? undefined',
    'true ? undefined',
    'batch',
  ),
  bug(
    'join in the order of arrival',
    `${POLICIES}/join/index.ts`,
    'keyedId(value, by)',
    'keyedId(value, [])',
    'join',
  ),
  bug(
    'run a group that is one short',
    `${POLICIES}/group/index.ts`,
    'size + 1 >= wanted',
    'size + 2 >= wanted',
    'group',
  ),
  bug(
    'put a late value into its closed window',
    `${POLICIES}/window/index.ts`,
    'end > progress.through &&',
    '',
    'window',
  ),
  bug(
    'use up a kept value',
    `${POLICIES}/keep-latest/index.ts`,
    'return { ...made, inputs:',
    'return { ...made, left: { ...made.left, slots: {} }, inputs:',
    'kept',
  ),
  bug(
    'pair branches in the order of arrival',
    `${POLICIES}/join/index.ts`,
    'if (kinship === undefined) return',
    'return',
    'ancestor',
  ),
  bug(
    'gather without the part that was discarded',
    `${POLICIES}/gather/index.ts`,
    'if (lost[0] === undefined) return',
    'return',
    'missingParts',
  ),
  bug(
    'count an absent part again after a crash',
    'actors/pipelines/task/publishing.ts',
    '`absent ${snapshot} ${input}`',
    'undefined',
    'missingParts',
  ),
  bug(
    'leave a filtered part unreported',
    'machines/pipelines/task/publisher.machine.ts',
    "{ guard: 'isAwaited', target: 'reportingAbsences' },",
    '',
    'gather',
  ),
  bug(
    'forget the newest changes to what is held',
    'actors/pipelines/task/entries.ts',
    'changed(paged, apart.changes)',
    'paged',
    'quiet',
  ),
  bug(
    'sweep the pages of a journal',
    'actors/pipelines/retention/references.ts',
    'yield* urisOf(pagesOf(ledger));',
    '',
    'join',
  ),
];
