import { titleOf } from '../../../machines/desired/identity.ts';
import { isUnderWay, secretsFor } from '../../../machines/fleet/assignment.ts';
import { FLEET_FORMAT } from '../../../machines/fleet/records.ts';
import { reportIn } from '../../../machines/fleet/reports.ts';
import { AGENT_NAME, AGENT_NAME_RULE } from '../../../machines/fleet/settings.ts';
import { toBase64 } from '../../../machines/kit/base64.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { byKey } from '../../../machines/kit/sorting.ts';
import { objectionToSecret } from '../../desired/secrets.ts';
import { change } from '../../fleet/desired/editor.ts';
import { sendRevocations } from '../../fleet/hub/hub.effects.ts';
import type { Hub } from '../../fleet/hub/hub.ts';
import { announce } from '../../fleet/hub/serving.ts';
import type { HubControl } from '../../ports/fleet-control.ts';
import { INVITATION_FORMAT } from '../../ports/fleet-keys.ts';

/** `opened` resolves once the hub has its key. */
export function hubControl(hub: Hub, opened: (signal?: AbortSignal) => Promise<void>): HubControl {
  const { desired, enrolments, environment, secrets, secretRecords } = hub;
  const { cipher } = desired.keyring;

  function call<Request extends { fleet: string }, Result>(
    answer: (request: Request, signal?: AbortSignal) => Promise<Result>,
  ) {
    return async (request: Request, signal?: AbortSignal): Promise<Result> => {
      if (request.fleet !== desired.store.name)
        throw new Refused(`this is the hub of ${desired.store.name}, and not of ${request.fleet}`);
      await opened(signal);
      return answer(request, signal);
    };
  }

  /** Devices then refuse a hub that has gone back to before what follows. */
  const signAnew = (signal?: AbortSignal): Promise<unknown> =>
    change(hub, signal, async (state) => ({ next: state, answer: undefined }));

  return {
    fleetEnrol: call(async ({ fleet, device, labels, addresses = [] }, signal) => {
      if (!AGENT_NAME.test(device)) throw new Refused(`a device's name is ${AGENT_NAME_RULE}`);
      const secret = cipher.random();
      const { user, access } = await hub.accounts.admit(device, secret, addresses, signal);
      await enrolments.add({ name: device, user, sealingKey: cipher.sealingKey(secret), labels });
      environment.report({ type: 'fleet.enrolled', level: 'info', message: `${device} is enrolled` });
      return {
        format: INVITATION_FORMAT,
        fleet,
        device,
        labels,
        key: certain(hub.keys).signer.key,
        ...access,
        secret,
      };
    }),

    fleetLabel: call(async ({ device, labels }, signal) => {
      enrolments.get(device);
      await signAnew(signal);
      await enrolments.amend(device, () => ({ labels }));
      announce(hub);
    }),

    fleetRevoke: call(async ({ device }, signal) => {
      const { labels = {} } = enrolments.get(device);
      const known = desired.known ? secretsFor(desired.known, { name: device, labels }) : [];
      await enrolments.amend(device, () => ({ revoked: true }));
      hub.announced.delete(device);
      environment.report({ type: 'fleet.revoked', level: 'info', message: `${device} is revoked` });
      await sendRevocations(hub, signal).catch((error: unknown) => {
        throw new Unavailable(
          `the hub ignores ${device} from now on, and will go on telling NATS to: ${messageOf(error)}`,
        );
      });
      await desired.store.devices.put(
        device,
        { ...reportIn({ format: FLEET_FORMAT }, device), access: 'revoked' },
        signal,
      );
      return known.filter((name) => secrets.has(name));
    }),

    fleetResume: call(async ({ fleet }, signal) => {
      if (!hub.isHeld) throw new Refused('the hub is not held: only "troupe restore" holds it');
      await signAnew(signal);
      await hub.holds.delete(fleet);
      hub.isHeld = false;
      hub.announced.clear();
      announce(hub);
    }),

    fleetSetSecret: call(async ({ name, type, value }, signal) => {
      const objection = objectionToSecret(name, { value });
      if (objection !== undefined) throw new Refused(objection);
      const stored = { type, base64: toBase64(value) };
      await signAnew(signal);
      await secretRecords.put(name, stored);
      secrets.set(name, stored);
      announce(hub, name);
    }),

    fleetRemoveSecret: call(async ({ name, force }, signal) => {
      if (!secrets.has(name)) throw new NotFound(`the fleet has no secret "${name}"`);
      const { entries = [], rollouts = [] } = (await desired.read(signal)).item ?? {};
      const wanted = [...entries, ...rollouts.filter(isUnderWay).map(({ candidate }) => candidate)];
      const users = new Set(wanted.filter((entry) => entry.secrets?.includes(name)).map(titleOf));
      if (users.size > 0 && !force)
        throw new Refused(
          `secret "${name}" is in use by ${[...users].join(', ')}; to remove it anyway, add --force`,
        );
      await signAnew(signal);
      await secretRecords.delete(name);
      secrets.delete(name);
      announce(hub, name);
    }),

    fleetSecrets: call(async () => [...secrets].sort(byKey).map(([name, { type }]) => ({ name, type }))),
  };
}

export function noHub(): HubControl {
  const refuse = ({ fleet }: { fleet: string }): Promise<never> =>
    Promise.reject(
      new Refused(
        `only a hub does this. Start one with "troupe fleet serve ${fleet}", or name its folder with --state-dir`,
      ),
    );
  return {
    fleetEnrol: refuse,
    fleetLabel: refuse,
    fleetRevoke: refuse,
    fleetResume: refuse,
    fleetSetSecret: refuse,
    fleetRemoveSecret: refuse,
    fleetSecrets: refuse,
  };
}
