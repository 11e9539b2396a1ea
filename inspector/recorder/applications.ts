import type { AgentReading } from '../../actors/ports/insight.ts';
import { accountOf } from '../../machines/applications/application/account.ts';
import type { ApplicationContext } from '../../machines/applications/application/context.ts';
import { type ApplicationSnapshot, adviceFor } from '../../machines/applications/application/status.ts';
import type { Ending } from '../../machines/applications/container/restart.ts';
import type { Outage } from '../../machines/kit/outage.ts';
import type { ApplicationEntry, ContainerEntry, Crashes } from '../format.ts';
import type { Recorder } from './recorder.ts';
import type { Tracked } from './tracker.ts';

/** An application needs attention for this long after a crash. */
const CRASH_COUNTS_MS = 15 * 60_000;

interface Followed {
  readonly actor: Tracked;
  readonly snapshot: ApplicationSnapshot;
  readonly crashes: readonly { readonly member: string; readonly at: number; readonly ending: Ending }[];
}

const keyOf = (name: string): string => `application:${name}`;

function containersOf({ members, record }: ApplicationContext): ContainerEntry[] {
  const { containers = [], execs = [] } = record.current?.spec ?? {};
  return members.map(({ name, role, phase, healthy, endedAs, last }) => {
    const container = containers.find((each) => each.name === name);
    const { dependsOn } = container ?? execs.find((each) => each.name === name) ?? {};
    return { name, role, phase, healthy, endedAs: endedAs ?? last?.kind, image: container?.image, dependsOn };
  });
}

/** A new version, or a restart by the user, makes a member forget its last end. Its crashes go with that. */
function crashesAfter(before: Followed | undefined, { members }: ApplicationContext): Followed['crashes'] {
  const earlier = before?.snapshot.context.members;
  if (before === undefined || members === earlier) return before?.crashes ?? [];
  const healing = members.filter(({ role, last, phase }) => !role && last && phase !== 'staying');
  const at = Date.now();
  return [
    ...before.crashes.filter(
      (crash) => at - crash.at < CRASH_COUNTS_MS && healing.some(({ name }) => name === crash.member),
    ),
    ...healing.flatMap(({ name, last }) =>
      last && last !== earlier?.find((each) => each.name === name)?.last
        ? { member: name, at, ending: last }
        : [],
    ),
  ];
}

function recentCrashes({ crashes, snapshot }: Followed): Crashes | undefined {
  const last = crashes.at(-1);
  if (last === undefined || Date.now() - last.at >= CRASH_COUNTS_MS) return undefined;
  const { reason, logTail } = last.ending;
  const advice = adviceFor(snapshot.context.name, last.ending);
  return { count: crashes.length, lastAt: last.at, reason, advice, logTail };
}

/** Records what `status` and `why` say of each application, with the step from which it holds. */
export class ApplicationEntries {
  readonly #recorder: Recorder;
  readonly #followed = new Map<string, Followed>();
  #reading: Pick<AgentReading, 'problems' | 'sharedVolumes'> = { problems: [], sharedVolumes: new Map() };
  #engineOutage: Outage | undefined;

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  contextOf(name: string): ApplicationContext | undefined {
    return this.#followed.get(name)?.snapshot.context;
  }

  /** When the next one will have been free of crashes for long enough. */
  get nextRecovery(): number | undefined {
    const times = [...this.#followed.values()].flatMap((each) => recentCrashes(each)?.lastAt ?? []);
    return times.length > 0 ? Math.min(...times) + CRASH_COUNTS_MS : undefined;
  }

  step(actor: Tracked, snapshot: ApplicationSnapshot): void {
    const { context } = snapshot;
    const before = this.#followed.get(context.name);
    const followed = { actor, snapshot, crashes: crashesAfter(before, context) };
    this.#followed.set(context.name, followed);
    this.#record(followed, true);
  }

  engineStep(outage: Outage | undefined): void {
    if (outage?.reason === this.#engineOutage?.reason) return;
    this.#engineOutage = outage;
    for (const followed of this.#followed.values()) this.#record(followed, true);
  }

  /** Adds what no step shows: faults in files, and applications that have lost their actor. */
  take(reading: AgentReading): void {
    const { entries, tracker } = this.#recorder;
    const { problems, sharedVolumes } = reading;
    const wasSame = JSON.stringify([problems, [...sharedVolumes]]) === this.#readingAsText();
    this.#reading = { problems, sharedVolumes };
    for (const [name, followed] of this.#followed) {
      if (!tracker.live.has(followed.actor.ref)) this.#followed.delete(name);
      else if (!wasSame || followed.crashes.length > 0) this.#record(followed, false);
    }
    const listed = new Set(reading.applications.map(({ name }) => name));
    for (const { kind, name } of entries.values())
      if (kind === 'application' && !listed.has(name) && !this.#followed.has(name))
        this.#recorder.setEntry(keyOf(name), undefined);
    for (const status of reading.applications) {
      const { name, state, reason } = status;
      if (!this.#followed.has(name))
        this.#recorder.setEntry(keyOf(name), {
          kind: 'application',
          ...status,
          why: [{ name, state, reason }],
        });
    }
  }

  #readingAsText(): string {
    return JSON.stringify([this.#reading.problems, [...this.#reading.sharedVolumes]]);
  }

  #record(followed: Followed, isInStep: boolean): void {
    let entry: ApplicationEntry;
    try {
      entry = this.#entryOf(followed);
    } catch {
      // Between two steps of one event, a context may break a rule that holds whenever `why` can be asked.
      return;
    }
    this.#recorder.setEntry(keyOf(entry.name), entry, isInStep);
  }

  #entryOf(followed: Followed): ApplicationEntry {
    const { context } = followed.snapshot;
    const { name } = context;
    const { state, version, restarts, reason, why } = accountOf(followed.snapshot, this.#engineOutage);
    const { problems, sharedVolumes } = this.#reading;
    return {
      kind: 'application',
      name,
      state,
      version,
      restarts,
      reason: [reason, ...(sharedVolumes.get(name) ?? [])].filter(Boolean).join('; '),
      why: [
        ...why.map((remark) => ({ name, state, ...remark })),
        ...problems.filter((each) => each.name === name),
      ],
      containers: containersOf(context),
      crashes: recentCrashes(followed),
    };
  }
}
