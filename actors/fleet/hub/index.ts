import { type ActorRefFrom, fromCallback, fromPromise } from 'xstate';
import { hubMachine, rolloutId } from '../../../machines/fleet/hub.machine.ts';
import { stampOf } from '../../../machines/fleet/reports.ts';
import { staging } from '../../../machines/fleet/rollouts/decide.ts';
import { rolloutMachine } from '../../../machines/fleet/rollouts/rollout.machine.ts';
import type { FleetSettings } from '../../../machines/fleet/settings.ts';
import { decide } from '../../../machines/kit/decide.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { childOf, clockOf } from '../../../machines/kit/tree.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { poll } from '../../../machines/kit/waiting.ts';
import { fleetControl } from '../../control/fleet/index.ts';
import { hubControl } from '../../control/fleet/hub.ts';
import type { FleetStore } from '../../ports/fleet.ts';
import type { Keyring } from '../../ports/fleet-keys.ts';
import type { Records } from '../../ports/state.ts';
import { Desired } from '../desired/desired.ts';
import type { Editor } from '../desired/editor.ts';
import { Roster } from '../devices/roster.ts';
import type { FleetPlace } from '../place.ts';
import { type Enrolment, Enrolments } from './enrolments.ts';
import { loadHub, openHub, serveDevices, survey } from './hub.effects.ts';
import type { Hub } from './hub.ts';
import { amendRollout, lookAtStage } from './rollout.effects.ts';

export interface HubDeps
  extends Pick<
    Hub,
    | 'environment'
    | 'links'
    | 'reader'
    | 'ownTypes'
    | 'accounts'
    | 'line'
    | 'secretRecords'
    | 'holds'
    | 'receive'
  > {
  readonly store: FleetStore;
  readonly keyring: Keyring;
  readonly enrolmentRecords: Records<Enrolment>;
}

/** The parts that make an agent a fleet's hub. It runs nothing of the fleet's itself. */
export function createHub(
  { store, keyring, enrolmentRecords, ...deps }: HubDeps,
  times: FleetSettings,
): FleetPlace & { readonly editor: Editor } {
  const { environment, line } = deps;
  const enrolments = new Enrolments(enrolmentRecords);
  const hub: Hub = {
    ...deps,
    role: 'hub',
    times,
    enrolments,
    desired: new Desired({ store, keyring, sha256: (text) => environment.sha256(text) }),
    roster: new Roster({
      store,
      now: () => environment.now(),
      answerMs: times.answerMs,
      enrolled: { devices: enrolments.devices, line },
    }),
    secrets: new Map(),
    announced: new Map(),
    revocationsSent: 0,
    revoking: new Turns(),
  };
  const logic = hubMachine.provide({
    actions: { report: (_, notice) => environment.report(notice) },
    actors: {
      open: fromPromise(({ signal }) => openHub(hub, signal)),
      serve: fromCallback(({ sendBack }) => serveDevices(hub, () => sendBack({ type: 'hub.stirred' }))),
      survey: fromPromise(({ signal }) => survey(hub, signal)),
      rollout: rolloutMachine.provide({
        actors: {
          look: fromPromise(({ input, signal }) => lookAtStage(hub, input, signal)),
          amend: fromPromise(({ input, signal }) => amendRollout(hub, input, signal)),
        },
      }),
    },
  });
  let current = (): ActorRefFrom<typeof hubMachine> | undefined => undefined;

  async function opened(signal?: AbortSignal): Promise<void> {
    const actor = current();
    if (actor === undefined) throw new Unavailable('the hub is being started again');
    await poll(clockOf(actor), signal, () => {
      const { outage } = actor.getSnapshot().context;
      if (outage && !hub.keys) throw new Unavailable(`the hub has not begun: ${outage.reason}`);
      return hub.keys;
    });
  }

  const control = fleetControl(hub, {
    prepare: () => loadHub(hub),
    doingOf({ candidate }) {
      const actor = childOf(current(), rolloutId({ key: candidate.key, stamp: stampOf(candidate) }));
      const context = (actor as ActorRefFrom<typeof rolloutMachine> | undefined)?.getSnapshot().context;
      return (
        context &&
        (context.outage?.reason ?? (context.view.step > 0 ? decide(staging, context).reason : undefined))
      );
    },
  });
  return {
    editor: hub,
    hubOf: store.name,
    control: { ...control, ...hubControl(hub, opened) },
    branches: () => ({
      hub: {
        logic,
        input: { fleet: store.name, times: { surveyMs: times.surveyMs, hubCallMs: times.hubCallMs } },
        control: (find) => void (current = find),
      },
    }),
  };
}
