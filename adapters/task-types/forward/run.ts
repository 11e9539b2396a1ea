import { createHash } from 'node:crypto';
import type { HubUplink, ParcelAnswer, ParcelValue } from '../../../actors/ports/forward.ts';
import type { BuiltInType, WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Corrupt, Postponed, Refused } from '../../../machines/kit/errors.ts';
import { loadsFrom, type Outbound } from './packing.ts';
import { type Receiver, Uplink, waitFor } from './uplink.ts';

const SILENCE_MS = 60_000;
/** That connection also carries pings and reports, which wait behind a request. */
const HUB_SILENCE_MS = 8000;
/** A payload that arrives damaged more often than this is at fault itself. */
const MOST_RESENDS = 3;
const RESEND_WAIT_MS = 1000;

export function forward({
  hub,
  silenceMs = SILENCE_MS,
}: {
  hub?: HubUplink | undefined;
  silenceMs?: number;
} = {}): BuiltInType {
  const uplinks = new Map<string, Uplink>();
  return {
    kind: 'step',
    run(run) {
      const receiver = receiverOf(run, hub);
      const task = `${run.pipeline}/${run.task} ${receiver.name}`;
      const uplink = uplinks.get(task) ?? new Uplink('url' in receiver ? silenceMs : HUB_SILENCE_MS);
      uplinks.set(task, uplink);
      return deliver(run, uplink, receiver);
    },
  };
}

function receiverOf(
  { options: { to = '', url: base, token = '' } }: WholeStepRun,
  hub: HubUplink | undefined,
): Receiver {
  if (base === undefined && hub) return { name: 'the hub', post: (body, signal) => hub(to, body, signal) };
  if (base === undefined)
    throw new Postponed('waits for a hub: this agent was started without --join', SILENCE_MS);
  const url = new URL(base);
  url.pathname = `${url.pathname.replace(/\/+$/, '')}/forward/${to}`;
  return { name: url.origin, url, token };
}

/** An id alone can come twice, after a restore from a backup. */
function fingerprintOf(values: readonly Outbound[]): string {
  const hash = createHash('sha256');
  for (const { id, createdAt, uri } of values) hash.update(JSON.stringify([id, createdAt, uri]));
  return hash.digest('hex').slice(0, 32);
}

function failureAt(values: readonly Outbound[], have: number, cause: string): string {
  const { id, name } = values[have] ?? {};
  const others =
    values.length > 1 ? `. It is value ${have + 1} of ${values.length}; a retry goes on from it` : '';
  return `the value ${id}${name ? ` (${JSON.stringify(name.slice(0, 200))})` : ''} ${cause}${others}`;
}

async function deliver(run: WholeStepRun, uplink: Uplink, receiver: Receiver): Promise<void> {
  // Not by the spec, which may have changed since the snapshot was cut.
  const values = Object.keys(run.inputs)
    .sort()
    .flatMap((name) => run.inputs[name] ?? []);
  if (values.length === 0) return;
  const [sender = '', snapshot] = run.snapshotId.split('-');
  const head = {
    sender,
    snapshot: Number(snapshot),
    fingerprint: fingerprintOf(values),
    total: values.length,
  };

  async function send(first: number, load: readonly ParcelValue[]): Promise<ParcelAnswer> {
    const answer = await uplink.send(receiver, { ...head, first, values: load }, run.signal);
    if (answer.refused === undefined) return answer;
    const message = failureAt(values, answer.have, `was refused by ${receiver.name}: ${answer.refused}`);
    throw answer.damaged ? new Postponed(message, RESEND_WAIT_MS, MOST_RESENDS) : new Refused(message);
  }

  /** Sends for as long as the receiver stands where the next piece starts. */
  async function advance(from: ParcelAnswer): Promise<ParcelAnswer> {
    let at = from;
    try {
      for await (const load of loadsFrom(values, from, () => uplink.budget)) {
        at = await send(from.have, load);
        const { offset = 0, bytes = [] } = load[0] ?? {};
        if (at.have !== from.have || at.offset !== offset + bytes.length) break;
      }
    } catch (error) {
      throw error instanceof Corrupt
        ? new Corrupt(failureAt(values, from.have, `cannot be sent: ${error.message}`))
        : error;
    }
    if (at.have > from.have || (at.have === from.have && at.offset > from.offset)) return at;
    uplink.isInStep = false;
    throw waitFor(receiver, 'it has not kept what it was sent');
  }

  let at = uplink.isInStep ? { have: 0, offset: 0 } : await send(0, []);
  while (at.have < values.length) at = await advance(at);
}
