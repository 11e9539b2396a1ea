import type { Observation } from '../../machines/applications/placement.ts';
import type { ApplicationSettings } from '../../machines/applications/settings.ts';
import { Corrupt, messageOf, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Clock } from '../../machines/kit/tree.ts';
import type { EndedRun, LogLine } from '../ports/control.ts';
import { within } from '../../machines/kit/waiting.ts';
import type { ApplicationsDeps, StoredRun } from './deps.ts';
import { type Vault, WITHHELD } from './vault.ts';

/** The logs of runs that are over, which the runtime drops with their workloads. No secret is stored. */
export interface PreviousLogs {
  /** Gives the end of the workload's log, and keeps it meanwhile. Never rejects. */
  take(application: string, workload: Observation, clock: Clock): Promise<string[]>;
  /** Resolves when its log is kept, or cannot be. Never rejects: healing comes before a log. */
  keep(application: string, workload: Observation, clock: Clock): Promise<void>;
  read(application: string, tail: number | undefined): AsyncIterable<LogLine>;
  forget(application: string): Promise<void>;
}

interface Shelf {
  /** By member, the exited workload whose log has been asked for. */
  readonly taken: Map<string, string>;
  /** The last change to the records. Each waits for the one before. */
  writing: Promise<unknown>;
}

const encoder = new TextEncoder();
const listKey = (application: string): string => JSON.stringify([application]);
const runKey = (application: string, { id }: EndedRun): string => JSON.stringify([application, id]);

function newest(lines: readonly string[], bytes: number): string[] {
  let left = bytes;
  return lines.slice(lines.findLastIndex((line) => (left -= encoder.encode(line).length + 1) < 0) + 1);
}

export function createPreviousLogs(
  deps: ApplicationsDeps,
  { previousLogs: limits }: ApplicationSettings,
  vault: Vault,
): PreviousLogs {
  const { logs, environment } = deps;
  const shelves = new Map<string, Shelf>();

  function shelfOf(application: string): Shelf {
    const shelf = shelves.get(application) ?? { taken: new Map(), writing: Promise.resolve() };
    shelves.set(application, shelf);
    return shelf;
  }

  const inTime = <T>(clock: Clock, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    within(clock, { ms: limits.deadlineMs, error: () => new Unavailable('no answer came in time') }, work);

  function reportLoss(application: string, { member }: Observation, error: unknown): void {
    const message = `the log of ${member} could not be kept: ${vault.scrub(application, messageOf(error))}`;
    environment.report({
      type: 'application.log-lost',
      level: 'warn',
      message,
      application,
      container: member,
    });
  }

  /** A damaged list is begun again. */
  const runsOf = (application: string): Promise<readonly StoredRun[]> =>
    logs.get(listKey(application)).then(
      (record) => record?.runs ?? [],
      (error: unknown) => (error instanceof Corrupt ? [] : Promise.reject(error as Error)),
    );

  /** Lines are stored only while the list names them, so a crash between these steps leaks nothing. */
  async function store(application: string, run: StoredRun, lines: readonly string[]): Promise<void> {
    const before = await runsOf(application);
    const all = before.some(({ id }) => id === run.id) ? before : [...before, run];
    const ofMember = all.filter(({ member }) => member === run.member);
    const surplus = ofMember.slice(0, Math.max(0, ofMember.length - limits.runs));
    // Containers that later versions renamed must not pile up.
    const runs = all.filter((each) => !surplus.includes(each)).slice(-limits.runsInAll);
    for (const old of all) if (!runs.includes(old)) await logs.delete(runKey(application, old));
    if (all !== before) await logs.put(listKey(application), { runs });
    await logs.put(runKey(application, run), { lines });
  }

  async function take(application: string, workload: Observation, clock: Clock): Promise<string[]> {
    const { place, id, member, version, secrets, state, exitCode } = workload;
    const shelf = shelfOf(application);
    if (state === 'exited') shelf.taken.set(member, id);
    const written: string[] = [];
    try {
      await inTime(clock, async (signal) => {
        for await (const line of deps[place].logs(id, { tail: limits.lines }, signal)) written.push(line);
      });
    } catch (error) {
      // Some log drivers cannot be read back, which is the manifest's choice.
      if (error instanceof Refused) return [];
      if (shelf.taken.get(member) === id) shelf.taken.delete(member);
      reportLoss(application, workload, error);
      return [];
    }
    if (written.length === 0 || shelves.get(application) !== shelf) return [];
    const lines = vault.knows(application, secrets)
      ? newest(
          written.map((line) => vault.scrub(application, line)),
          limits.bytes,
        )
      : [WITHHELD];
    const run = { member, id, version, exitCode, keptAt: new Date(environment.now()).toISOString() };
    shelf.writing = shelf.writing
      .then(() => store(application, run, lines))
      .catch((error: unknown) => reportLoss(application, workload, error));
    return lines;
  }

  return {
    take,

    async keep(application, workload, clock) {
      if (workload.state === 'created') return;
      const shelf = shelfOf(application);
      if (shelf.taken.get(workload.member) !== workload.id) await take(application, workload, clock);
      await inTime(clock, () => shelf.writing).catch(() => {});
    },

    async *read(application, tail) {
      for (const { member, ...run } of await runsOf(application)) {
        const { lines = [] } = (await logs.get(runKey(application, run))) ?? {};
        for (const line of lines.slice(Math.max(0, lines.length - (tail ?? lines.length))))
          yield { source: member, line: vault.scrub(application, line), run };
      }
    },

    async forget(application) {
      const shelf = shelves.get(application);
      shelves.delete(application);
      await shelf?.writing;
      for (const run of await runsOf(application)) await logs.delete(runKey(application, run));
      await logs.delete(listKey(application));
    },
  };
}
