import { checked } from '../../../machines/fleet/records.ts';
import { type DeviceRecord, MISSED_REPORTS, replacing, reportIn } from '../../../machines/fleet/reports.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { type FleetLine, type FleetStore, NoAnswer } from '../../ports/fleet.ts';
import type { DeviceStatus } from '../../ports/fleet-control.ts';

const ASKED_AT_ONCE = 256;
const FORGOTTEN_MS = 30 * 24 * 3_600_000;
const TWIN =
  'another agent has just reported under this name; give each its own --name, or its own enrolment';

export interface RosterOptions {
  readonly store: FleetStore;
  readonly now: () => number;
  readonly answerMs: number;
  /** On a hub: the devices that it has enrolled, with the labels that it holds for them, and the way to those. */
  readonly enrolled?: {
    readonly devices: ReadonlyMap<string, { readonly labels?: Labels | undefined }>;
    readonly line: FleetLine;
  };
}

interface Heard {
  readonly record: DeviceRecord;
  readonly at: string;
  /** It has been asked since, and did not answer. */
  readonly isMissed?: true;
}

/** Stores a report, and answers whether it took the place of another agent's. */
export async function storeReport(
  { devices }: FleetStore,
  report: DeviceRecord,
  now: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const { item: before } = await devices.get(report.name, signal);
  const record = replacing(before, report, now);
  await devices.put(report.name, record, signal);
  return record.twinAt !== undefined && before?.twinAt === undefined;
}

/** The newest that is known of each device of a fleet. */
export class Roster {
  readonly #options: RosterOptions;
  readonly #heard = new Map<string, Heard>();
  readonly #turns = new Turns();
  #line?: FleetLine;
  #cursor = 0;

  constructor(options: RosterOptions) {
    this.#options = options;
  }

  /** Reads only the reports that were stored since the last call. */
  refresh(signal?: AbortSignal): Promise<void> {
    return this.#turns.next(async () => {
      for await (const { item, revision, storedAt } of this.#options.store.devices.all(
        signal,
        this.#cursor,
      )) {
        checked(item, `The report of the device ${item.name}`);
        const { access, twinAt } = item;
        if (access === 'revoked') this.#heard.delete(item.name);
        else
          this.#heard.set(item.name, {
            record: { ...reportIn(item, String(item.name)), access, twinAt },
            at: storedAt,
          });
        this.#cursor = revision;
      }
    }, signal);
  }

  /** The way to a device. */
  lineTo(device: string): FleetLine {
    const { enrolled, store } = this.#options;
    return enrolled?.devices.has(device) ? enrolled.line : (this.#line ??= store.line());
  }

  /** Asks these devices how they stand now. Those that answer count as online, and the others do not. */
  async call(names: readonly string[], signal?: AbortSignal): Promise<void> {
    const { answerMs, now } = this.#options;
    const ask = async (name: string): Promise<void> => {
      const line = this.lineTo(name);
      const { access, twinAt } = this.#heard.get(name)?.record ?? {};
      try {
        const record = {
          ...reportIn(await line.ask(name, { verb: 'report' }, answerMs, signal), name),
          access,
          twinAt,
        };
        this.#heard.set(name, { record, at: new Date(now()).toISOString() });
      } catch (error) {
        // Whatever a device answers, it must not hold up the others as an outage would.
        if (!(error instanceof NoAnswer) && !line.isConnected()) throw error;
        signal?.throwIfAborted();
        const heard = this.#heard.get(name);
        if (heard) this.#heard.set(name, { ...heard, isMissed: true });
      }
    };
    for (let at = 0; at < names.length; at += ASKED_AT_ONCE)
      await Promise.all(names.slice(at, at + ASKED_AT_ONCE).map(ask));
  }

  device(name: string): DeviceStatus | undefined {
    const { enrolled, now } = this.#options;
    const enrolment = enrolled?.devices.get(name);
    const heard = this.#heard.get(name);
    const age = heard ? now() - Date.parse(heard.at) : Infinity;
    if (!heard || age > FORGOTTEN_MS) {
      const nothing = { revision: 0, applications: [], tasks: [], errors: [], online: false };
      return enrolment && { name, labels: enrolment.labels ?? {}, ...nothing, enrolled: true };
    }
    const { format: _, heartbeatMs, twinAt, access, ...record } = heard.record;
    if (enrolled && access === 'enrolled' && !enrolment) return undefined;
    return {
      ...record,
      labels: enrolment?.labels ?? record.labels,
      errors: twinAt === undefined ? record.errors : [TWIN, ...record.errors],
      lastSeen: heard.at,
      online: !heard.isMissed && age < MISSED_REPORTS * heartbeatMs,
      ...((enrolment ?? access) && { enrolled: true }),
    };
  }

  /** By name. */
  devices(): DeviceStatus[] {
    const names = new Set([...this.#heard.keys(), ...(this.#options.enrolled?.devices.keys() ?? [])]);
    return [...names].sort().flatMap((name) => this.device(name) ?? []);
  }
}
