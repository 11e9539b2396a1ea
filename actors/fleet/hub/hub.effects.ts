import { isUnderWay } from '../../../machines/fleet/assignment.ts';
import { stampOf } from '../../../machines/fleet/reports.ts';
import type { RolloutInput } from '../../../machines/fleet/rollouts/rollout.machine.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { change } from '../desired/editor.ts';
import { takeBackRejected } from '../desired/versions.ts';
import type { Hub } from './hub.ts';
import { announce, answerDevice } from './serving.ts';

export async function loadHub(hub: Hub): Promise<void> {
  await hub.enrolments.load();
  if (hub.isHeld !== undefined) return;
  const hold = await hub.holds.get(hub.desired.store.name);
  hub.isHeld ??= hold !== undefined;
}

export async function openHub(hub: Hub, signal: AbortSignal): Promise<void> {
  const { desired, environment } = hub;
  const { keyring } = desired;
  await loadHub(hub);
  if (hub.keys === undefined)
    for (const [name, secret] of await hub.secretRecords.all()) hub.secrets.set(name, secret);
  const { remarks } = await change(hub, signal, async (state) => ({
    next: state.hasHub ? undefined : state,
    answer: undefined,
  }));
  for (const message of remarks) environment.report({ type: 'fleet.signed', level: 'warn', message });
  const secret = await keyring.secret();
  const signer = secret === undefined ? undefined : keyring.cipher.signer(secret);
  if (secret === undefined || !signer || signer.key !== desired.trust.key)
    throw new Refused(
      `the fleet obeys the key ${desired.trust.key}, which is not the one in ${keyring.place}`,
    );
  hub.keys = { secret, signer };
}

export function serveDevices(hub: Hub, stirred: () => void): () => void {
  let announced: number | undefined;
  const endings = [
    hub.line.serve((device, request) => answerDevice(hub, device, request)),
    hub.desired.watch(stirred),
    hub.desired.follow(() => {
      if (hub.desired.known?.serial === announced) return;
      announced = hub.desired.known?.serial;
      announce(hub);
    }),
    // A device whose question came before the hub listened is waiting out a backoff.
    hub.line.onNudge(() => {
      hub.announced.clear();
      announce(hub);
    }),
  ];
  return () => endings.forEach((end) => end());
}

export async function sendRevocations(hub: Hub, signal?: AbortSignal): Promise<void> {
  // In turn, since each list takes the place of the one before.
  await hub.revoking.next(async () => {
    const users = [...hub.enrolments.revoked];
    if (users.length === hub.revocationsSent) return;
    await hub.accounts.revoke(users, signal);
    hub.revocationsSent = users.length;
  });
}

export async function survey(hub: Hub, signal: AbortSignal): Promise<RolloutInput[] | 'held'> {
  const { desired, roster, environment, times } = hub;
  // The hub itself already ignores a revoked device, so rollouts need not wait for this.
  await sendRevocations(hub, signal).catch(() => {});
  const { item: state } = await desired.read(signal);
  await roster.refresh(signal);
  if (hub.isHeld) return 'held';
  if (state === undefined) return [];
  for (const message of await takeBackRejected(hub, state, signal))
    environment.report({ type: 'rollout.failed', level: 'error', message });
  return state.rollouts.filter(isUnderWay).map(({ candidate, policy }) => ({
    key: candidate.key,
    stamp: stampOf(candidate),
    limits: {
      updating: certain(policy).deadlineMs,
      soaking: certain(policy).soakMs,
      doubting: times.silenceMs,
    },
    times: { stageLookMs: times.stageLookMs, hubCallMs: times.hubCallMs },
  }));
}
