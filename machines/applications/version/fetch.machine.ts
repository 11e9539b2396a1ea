/**
 * Gets the images of one version, one after another, and pins their ids. Stopping it cancels the pull. Parent: the
 * application.
 */
import { assign, sendTo, setup } from 'xstate';
import { call } from '../../kit/call.ts';
import { messageOf } from '../../kit/errors.ts';
import type { Notice } from '../../kit/events.ts';
import { certain } from '../../kit/invariant.ts';
import { parent } from '../../kit/tree.ts';
import { fetchEffects, type ImageSearch, type PullEvent } from '../effects.ts';
import type { ApplicationSettings } from '../settings.ts';
import type { ContainerSpec } from '../spec.ts';
import type { Caveat, Pin, PinnedImage, Release } from './record.ts';
import { followsTag } from './releases.ts';

export type Refresh = 'pulled' | 'built';

export interface FetchInput {
  /** Its pins are kept as long as the device or the registry still has them. */
  readonly release: Release;
  /** Only the declared version may take what a tag names now in place of a lost pin. A rollback may not. */
  readonly declared: boolean;
  /** The device's copy does not do for images of this kind. */
  readonly refresh?: Refresh;
  readonly settings: ApplicationSettings;
}

export type FetchOutput = { readonly release: Release } | { readonly failure: string };

export interface FetchContext extends FetchInput {
  readonly pins: readonly Pin[];
  /** The device's copy of the image at hand. */
  readonly copy?: PinnedImage;
  /** Set while the image at hand is pulled by its pin's digest, and not by its name. */
  readonly digest?: string;
  readonly failure?: string;
}

function atHand({ release, pins }: FetchContext): ContainerSpec {
  const container = release.spec.containers[pins.length];
  if (!container) throw new Error('every image has been fetched');
  return container;
}

/** The pin that this version has already for the image at hand, perhaps through a sibling. */
function earlierPin(context: FetchContext): Pin | undefined {
  const { name, image } = atHand(context);
  const { release, pins } = context;
  const own = release.pins.find(({ container }) => container === name);
  return own ?? pins.find((_, index) => release.spec.containers[index]?.image === image);
}

function isAnother(context: FetchContext): boolean {
  const earlier = earlierPin(context);
  return earlier !== undefined && earlier.imageId !== context.copy?.imageId;
}

function loss(context: FetchContext): string {
  return `the image that ${atHand(context).image} named in version ${context.release.version} is gone`;
}

function caveatOf(context: FetchContext): Caveat | undefined {
  const { name } = atHand(context);
  if (context.failure !== undefined)
    return { kind: 'standIn', reason: `${name} runs the local copy of its image: ${complaint(context)}` };
  if (isAnother(context))
    return { kind: 'substitute', reason: `${loss(context)}, so ${name} runs the one that it names now` };
  return context.release.pins.find(({ container }) => container === name)?.caveat;
}

function pinOf(context: FetchContext): Pin {
  const copy = certain(context.copy);
  // An image that was found by its id does not say which repository it came from.
  const digest = copy.digest ?? (isAnother(context) ? undefined : earlierPin(context)?.digest);
  return { ...copy, digest, container: atHand(context).name, caveat: caveatOf(context) };
}

function notice(context: FetchContext, type: string, level: Notice['level'], message: string): Notice {
  const application = context.release.spec.name;
  return { type: `application.${type}`, level, message, application, container: atHand(context).name };
}

function search(context: FetchContext, image = atHand(context).image): ImageSearch {
  return { application: context.release.spec.name, container: atHand(context).name, image };
}

/** A runtime's own words may name the image already. */
function complaint(context: FetchContext): string {
  const { image, build } = atHand(context);
  return context.failure?.includes(image)
    ? context.failure
    : `cannot ${build ? 'build' : 'pull'} ${image}: ${context.failure}`;
}

function wantsFresh(context: FetchContext): boolean {
  const container = atHand(context);
  const kind = container.build ? 'built' : 'pulled';
  return container.pull !== 'never' && (context.refresh === kind || followsTag(container));
}

function doing(context: FetchContext): string {
  const { image, build } = atHand(context);
  return `${build ? 'building' : 'pulling'} ${image}`;
}

const pullMs = (context: FetchContext): number => atHand(context).pullTimeoutMs ?? context.settings.pullMs;
const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

export const fetchMachine = setup({
  types: {
    input: {} as FetchInput,
    context: {} as FetchContext,
    events: {} as PullEvent,
    output: {} as FetchOutput,
  },
  actors: fetchEffects,
  guards: {
    allPinned: ({ context }) => context.pins.length === context.release.spec.containers.length,
    pinnedBefore: ({ context }) => earlierPin(context) !== undefined,
    found: (_, copy: PinnedImage | undefined) => copy !== undefined,
    knowsDigest: ({ context }) => earlierPin(context)?.digest !== undefined,
    copySuffices: ({ context }, copy: PinnedImage | undefined) => copy !== undefined && !wantsFresh(context),
    hasCopy: ({ context }) => context.copy !== undefined,
    runtimeUsedCopy: ({ event }) => event.type === 'pull.done' && event.failure !== undefined,
    pulledByDigest: ({ context }) => context.digest !== undefined,
    wrongImage: ({ context }) => !context.declared && isAnother(context),
  },
  actions: {
    report: (_, _notice: Notice) => {},
    noteCopy: assign((_, copy: PinnedImage | undefined) => ({ copy })),
    noteFailure: assign((_, failure: string | undefined) => ({ failure })),
    noteLoss: assign({ failure: ({ context }) => `${loss(context)}, and the tag has moved` }),
    useDigest: assign({ digest: ({ context }) => earlierPin(context)?.digest }),
    useName: assign({ digest: undefined, failure: undefined }),
    pin: assign(({ context }) => ({
      pins: [...context.pins, pinOf(context)],
      copy: undefined,
      digest: undefined,
      failure: undefined,
    })),
    tellProgress: sendTo(parent, ({ context, event }) => {
      const { doneBytes = 0, totalBytes = 0, step } = event.type === 'pull.progress' ? event : {};
      const amount = totalBytes > 0 && `${megabytes(doneBytes)} of ${megabytes(totalBytes)} MB`;
      return { type: 'fetch.progress', progress: [doing(context), step, amount].filter(Boolean).join(': ') };
    }),
  },
  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    pullDeadline: ({ context }) => pullMs(context),
    // A step of a build may be silent for long.
    stall: ({ context }) => (atHand(context).build ? pullMs(context) : context.settings.pullStallMs),
  },
}).createMachine({
  id: 'fetch',
  description: 'Gets and pins the images of one version.',
  context: ({ input }) => ({ ...input, pins: [] }),
  output: ({ context }) =>
    context.failure === undefined
      ? { release: { ...context.release, pins: context.pins } }
      : { failure: complaint(context) },
  initial: 'choosing',
  states: {
    choosing: {
      always: [
        { guard: 'allPinned', target: 'fetched' },
        { guard: 'pinnedBefore', target: 'findingPin' },
        { target: 'findingCopy' },
      ],
    },
    findingPin: call({
      id: 'findPin',
      src: 'findImage',
      input: ({ context }) => search(context, earlierPin(context)?.imageId),
      onDone: [
        {
          guard: { type: 'found', params: ({ event }) => event.output },
          target: 'pinning',
          actions: { type: 'noteCopy', params: ({ event }) => event.output },
        },
        { guard: 'knowsDigest', target: 'pulling', actions: 'useDigest' },
        { target: 'findingCopy' },
      ],
      overdue: 'the runtime did not answer',
      otherwise: {
        target: 'failed',
        actions: { type: 'noteFailure', params: ({ event }) => messageOf(event.error) },
      },
    }),
    findingCopy: call({
      id: 'findCopy',
      src: 'findImage',
      input: ({ context }) => search(context),
      onDone: [
        {
          guard: { type: 'copySuffices', params: ({ event }) => event.output },
          target: 'pinning',
          actions: { type: 'noteCopy', params: ({ event }) => event.output },
        },
        { target: 'pulling', actions: { type: 'noteCopy', params: ({ event }) => event.output } },
      ],
      overdue: 'the runtime did not answer',
      otherwise: {
        target: 'failed',
        actions: { type: 'noteFailure', params: ({ event }) => messageOf(event.error) },
      },
    }),
    pulling: {
      entry: [
        'tellProgress',
        {
          type: 'report',
          params: ({ context }) =>
            notice(context, atHand(context).build ? 'building' : 'pulling', 'info', doing(context)),
        },
      ],
      invoke: {
        id: 'pull',
        src: 'pull',
        input: ({ context }) => ({
          spec: context.release.spec,
          container: atHand(context),
          digest: context.digest,
        }),
      },
      on: {
        'pull.done': [
          {
            guard: 'runtimeUsedCopy',
            target: 'outOfReach',
            actions: [
              { type: 'noteCopy', params: ({ event }) => event.image },
              { type: 'noteFailure', params: ({ event }) => event.failure },
            ],
          },
          { target: 'pinning', actions: { type: 'noteCopy', params: ({ event }) => event.image } },
        ],
        'pull.failed': {
          target: 'givenUp',
          actions: { type: 'noteFailure', params: ({ event }) => event.reason },
        },
      },
      after: {
        pullDeadline: {
          target: 'outOfReach',
          actions: {
            type: 'noteFailure',
            params: ({ context }) => `timed out after ${pullMs(context) / 1000} s`,
          },
        },
      },
      initial: 'moving',
      states: {
        moving: {
          on: { 'pull.progress': { target: 'moving', reenter: true, actions: 'tellProgress' } },
          after: {
            stall: {
              target: '#fetch.outOfReach',
              actions: {
                type: 'noteFailure',
                params: ({ context }) => `stalled for ${context.settings.pullStallMs / 1000} s`,
              },
            },
          },
        },
      },
    },
    outOfReach: {
      description: 'The only case in which a local copy stands in for a pull.',
      always: [
        {
          guard: 'hasCopy',
          target: 'pinning',
          actions: [
            {
              type: 'report',
              params: ({ context }) =>
                notice(context, 'pull-failed', 'warn', `${complaint(context)}; using the local copy`),
            },
          ],
        },
        { target: 'givenUp' },
      ],
    },
    givenUp: {
      always: [{ guard: 'pulledByDigest', target: 'findingCopy', actions: 'useName' }, { target: 'failed' }],
    },
    pinning: {
      always: [
        { guard: 'wrongImage', target: 'failed', actions: 'noteLoss' },
        { target: 'choosing', actions: 'pin' },
      ],
    },
    fetched: { type: 'final' },
    failed: { type: 'final' },
  },
});
