/**
 * The branch of applications. It spawns one actor for each application's name, a watcher for each runtime in use,
 * and the janitor. Nothing is taken for a leftover before all that is wanted is known. Parent: the agent.
 */
import { type AnyEventObject, assertEvent, assign, enqueueActions, setup } from 'xstate';
import type { ApplicationChange, Loaded } from '../desired/events.ts';
import { asOutage, call } from '../kit/call.ts';
import type { Notice } from '../kit/events.ts';
import type { Outage } from '../kit/outage.ts';
import { dismissed, isDown, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import { applicationMachine } from './application/application.machine.ts';
import type { ApplicationNews } from './application/context.ts';
import { supervisorEffects } from './effects.ts';
import { janitorMachine } from './janitor.machine.ts';
import type { Device, Place } from './placement.ts';
import { type ApplicationSettings, defaultApplicationSettings } from './settings.ts';
import type { ApplicationSpec } from './spec.ts';
import { secretUses } from './version/version.ts';
import { type WatcherNews, watcherMachine } from './watcher.machine.ts';

/** A child, with all that it takes to start it again. */
export type SupervisedChild =
  | { readonly kind: 'application'; readonly name: string; readonly spec?: ApplicationSpec }
  | { readonly kind: 'watcher'; readonly place: Place }
  | { readonly kind: 'janitor' };

export interface SupervisorContext extends Supervising {
  readonly outage?: Outage;
  readonly device: Device;
  readonly settings: ApplicationSettings;
  /** By child id. Each change copies it, which is slow for an object with many keys. */
  readonly children: ReadonlyMap<string, SupervisedChild>;
  /** All that is wanted has been declared, so whatever else is ours is a leftover. */
  readonly complete: boolean;
}

export type SupervisorEvent =
  | ApplicationChange
  | Loaded
  | ApplicationNews
  | WatcherNews
  | { readonly type: 'xstate.done.actor.recall'; readonly output: readonly string[] }
  | SupervisionEvent;

export const JANITOR = 'janitor';
export const applicationId = (name: string): string => `application:${name}`;
export const watcherId = (place: Place): string => `watcher:${place}`;

const vocabulary = setup({
  types: { context: {} as SupervisorContext, events: {} as SupervisorEvent },
  actors: {
    ...supervisorEffects,
    application: applicationMachine,
    watcher: watcherMachine,
    janitor: janitorMachine,
  },
  guards: {
    complete: ({ event }) => event.type === 'desired.loaded' && event.complete,
    engineUnwatched: ({ context }) => !context.children.has(watcherId('containers')),
  },
  actions: {
    report: (_, _notice: Notice) => {},
    forgetSecrets: (_, _name: string) => {},
    /** Assigns the device and the settings: a branch is spawned with no input. */
    configure: () => {},
    noteComplete: assign({ complete: true }),
  },
  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    backoff: ({ context }) => context.settings.retry.longestMs,
  },
});

const supervisor = vocabulary.extend({
  actions: {
    /** Starts the child, or only notes what it should be if it is running. */
    engage: enqueueActions(({ context, enqueue }, { id, supervised, restarts }: Engage['params']) => {
      const { device, settings, children } = context;
      enqueue.assign({ children: ({ context: now }) => new Map(now.children).set(id, supervised) });
      if (isDown(context, id)) enqueue.assign({ crashes: dismissed(context, id) });
      else if (children.has(id) && !restarts) return;
      if (supervised.kind === 'application') {
        enqueue.spawnChild('application', {
          id,
          input: { name: supervised.name, spec: supervised.spec, device, settings },
        });
      } else if (supervised.kind === 'watcher') {
        enqueue.spawnChild('watcher', { id, input: { place: supervised.place, settings } });
      } else {
        enqueue.spawnChild('janitor', { id, input: { settings } });
      }
    }),

    /** A child that is down misses nothing: it starts from what is noted here, and lists. */
    send: enqueueActions(({ context, enqueue }, { id, event }: { id: string; event: AnyEventObject }) => {
      if (context.children.has(id) && !isDown(context, id)) enqueue.sendTo(id, event);
    }),
  },
});

type Engage = { type: 'engage'; params: { id: string; supervised: SupervisedChild; restarts?: true } };
type Send = { type: 'send'; params: { id: string; event: AnyEventObject } };

const engage = (id: string, supervised: SupervisedChild): Engage => ({
  type: 'engage',
  params: { id, supervised },
});
const send = (id: string, event: AnyEventObject): Send => ({ type: 'send', params: { id, event } });
const engageApplication = (name: string, spec?: ApplicationSpec): Engage =>
  engage(applicationId(name), { kind: 'application', name, spec });
const engageWatcher = (place: Place): Engage => engage(watcherId(place), { kind: 'watcher', place });
const sweep = send(JANITOR, { type: 'sweep' });

export function applicationsOf({
  children,
}: SupervisorContext): Extract<SupervisedChild, { kind: 'application' }>[] {
  return [...children.values()].filter((supervised) => supervised.kind === 'application');
}

const chart = supervisor.extend({
  actions: {
    declare: supervisor.enqueueActions(({ event, enqueue }) => {
      assertEvent(event, 'application.declared');
      const { spec } = event;
      enqueue(send(applicationId(spec.name), { type: 'declared', spec }));
      enqueue(engageApplication(spec.name, spec));
    }),

    withdraw: supervisor.enqueueActions(({ event, enqueue }) => {
      assertEvent(event, 'application.withdrawn');
      enqueue(send(applicationId(event.name), { type: 'withdrawn' }));
      enqueue(engageApplication(event.name));
    }),

    tellUsersOfSecret: supervisor.enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'secret.changed');
      for (const { name, spec } of applicationsOf(context)) {
        if (!spec || !secretUses(spec).some((use) => use.name === event.name)) continue;
        enqueue(send(applicationId(name), { type: 'secret.changed' }));
      }
    }),

    passHint: supervisor.enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'runtime.changed');
      const { place, application } = event;
      const id = applicationId(application);
      if (context.children.has(id)) enqueue(send(id, { type: 'runtime.changed', place }));
      else if (context.complete) enqueue(send(watcherId(place), { type: 'list' }));
    }),

    passListing: supervisor.enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'runtime.listed');
      const listed = new Map(applicationsOf(context).map(({ name }) => [name, '']));
      for (const { application, fingerprint } of event.listings) {
        if (!listed.has(application) && context.complete) enqueue(engageApplication(application));
        listed.set(application, fingerprint);
      }
      for (const [name, fingerprint] of listed) {
        enqueue(send(applicationId(name), { type: 'runtime.listed', place: event.place, fingerprint }));
      }
    }),

    removeLeftovers: supervisor.enqueueActions(({ context, event, enqueue }) => {
      if (!('output' in event)) return;
      for (const name of event.output)
        if (!context.children.has(applicationId(name))) enqueue(engageApplication(name));
    }),

    dismiss: supervisor.enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'application.gone');
      const id = applicationId(event.name);
      const supervised = context.children.get(id);
      if (supervised?.kind !== 'application' || supervised.spec) return;
      const children = new Map(context.children);
      children.delete(id);
      enqueue({ type: 'forgetSecrets', params: event.name });
      enqueue(sweep);
      enqueue.stopChild(id);
      enqueue.assign({ children, crashes: dismissed(context, id) });
    }),

    startAgain: supervisor.enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'child.due');
      const supervised = context.children.get(event.id);
      if (supervised) enqueue({ type: 'engage', params: { id: event.id, supervised, restarts: true } });
    }),
  },
});

export const supervisorMachine = chart.createMachine({
  id: 'supervisor',
  description: 'The branch of applications: one actor for each name.',
  context: {
    device: { name: '', labels: {} },
    settings: defaultApplicationSettings,
    children: new Map(),
    complete: false,
    crashes: {},
  },
  entry: ['configure', engageWatcher('host'), engage(JANITOR, { kind: 'janitor' })],
  on: {
    'application.declared': { actions: 'declare' },
    'application.withdrawn': { actions: 'withdraw' },
    'secret.changed': { actions: 'tellUsersOfSecret' },
    'runtime.changed': { actions: 'passHint' },
    'runtime.listed': { actions: 'passListing' },
    'engine.needed': { guard: 'engineUnwatched', actions: engageWatcher('containers') },
    'images.released': { actions: sweep },
    'application.gone': { actions: 'dismiss' },
    ...supervise({
      timing: ({ settings }: SupervisorContext) => ({ backoff: settings.retry, stableMs: settings.stableMs }),
      notice: ({ children }, id, reason) => {
        const supervised = children.get(id);
        const message = `${id} met an internal error, and will be started again: ${reason}`;
        return {
          type: 'actor.crashed',
          level: 'error',
          message,
          application: supervised?.kind === 'application' ? supervised.name : undefined,
        };
      },
      onDue: { actions: 'startAgain' },
    }),
  },
  initial: 'partlyInformed',
  states: {
    partlyInformed: {
      description: 'More may be wanted than has been declared, so leftovers are left alone.',
      on: {
        'desired.loaded': {
          guard: 'complete',
          target: 'recalling',
          actions: [
            'noteComplete',
            send(watcherId('host'), { type: 'list' }),
            send(watcherId('containers'), { type: 'list' }),
          ],
        },
      },
    },
    recalling: call({
      description: 'Looks for applications that were withdrawn while no agent ran.',
      src: 'recall',
      onDone: { target: 'informed', actions: ['removeLeftovers', sweep] },
      onRefused: asOutage,
    }),
    informed: {},
  },
});
