/** Puts an application's snapshot into words. */
import type { SnapshotFrom } from 'xstate';
import { decide } from '../../kit/decide.ts';
import type { Member } from '../container/context.ts';
import type { Ending } from '../container/restart.ts';
import { whyNotHere } from '../placement.ts';
import type { Caveat } from '../version/record.ts';
import { declaredAs } from '../version/releases.ts';
import type { applicationMachine } from './application.machine.ts';
import {
  belongsHere,
  chosenRelease,
  down,
  inPhase,
  isComingUp,
  jobsToCome,
  onTrial,
  shouldRun,
  successor,
  unchecked,
} from './conditions.ts';
import type { ApplicationContext as Context } from './context.ts';
import { advancing, gate } from './decide.ts';
import { deadlock, describeHindrance, hindrances } from './order.ts';

export type ApplicationSnapshot = SnapshotFrom<typeof applicationMachine>;

export interface Remark {
  readonly reason: string;
  readonly advice?: string;
  readonly logTail?: readonly string[];
}

const STATES = ['pending', 'created', 'running', 'failed', 'exited', 'deleting', 'stopped'] as const;

export function stateOf(snapshot: ApplicationSnapshot): (typeof STATES)[number] {
  return STATES.find((life) => snapshot.matches({ life })) ?? 'deleting';
}

export const ENGINE_ADVICE =
  'Check that the engine runs; `troupe doctor` says more. What runs is left as it is.';

const DISK_ADVICE = 'Check the disk that holds the state folder.';

/** Runtimes word these faults in many ways, so a miss costs only the advice. */
const START_ADVICE: readonly (readonly [RegExp, string])[] = [
  [/secret/i, 'Set it with `troupe secret set NAME`.'],
  [
    /gpu|nvidia/i,
    'This device offers no GPU to containers. Install the NVIDIA Container Toolkit, or remove `gpus`.',
  ],
  [/device/i, 'Attach the device, or correct `devices` in the manifest.'],
  [/already (allocated|in use)/i, 'Another program holds the port. End it, or change `ports`.'],
  [/executable|ENOENT|not found/i, 'Check `command` and `entrypoint`.'],
];

const CAVEAT_ADVICE: Record<Caveat['kind'], string> = {
  standIn: '`troupe update` pulls again, once the registry answers.',
  earlier: '`troupe update` takes what the tag names now.',
  substitute: 'To stay on one image, name it by its digest.',
};

export function adviceFor(name: string, { kind, reason }: Ending): string {
  if (kind === 'out-of-memory') return 'Raise `memoryHardLimit`, or free memory on the device.';
  if (kind === 'unhealthy' && reason.includes("its image's health check"))
    return "A `healthCheck` in the manifest replaces the image's, and `{disable: true}` turns it off.";
  if (kind === 'unhealthy') return 'Check `healthCheck`. A slow starter needs a longer `startPeriod`.';
  if (kind === 'exited')
    return 'For work that is meant to end, set `job: true`, or `restartPolicy` to `on-failure` or `no`.';
  if (kind !== 'refused') return `See \`troupe logs --previous ${name}\`.`;
  if (reason.includes('--take-over'))
    return `Or run \`docker compose down\`, and then \`troupe start ${name}\`.`;
  if (/no space/i.test(reason)) return 'Free some disk space.';
  const cause = reason.slice(reason.indexOf(':'));
  return (
    START_ADVICE.find(([sign]) => sign.test(cause))?.[1] ??
    'Correct the manifest, or provide on this machine what it asks for.'
  );
}

function ofMember({ name }: Context, { role, phase, last, waitMs = 0 }: Member): Remark[] {
  if (!last || (role && last.kind === 'exited')) return [];
  const { reason, logTail } = last;
  if (phase === 'staying') {
    const advice = `\`troupe start ${name}\` runs it again.`;
    return [
      {
        reason: `${reason}; ${role === 'scheduled' ? 'it runs again at its next time' : 'its restart policy leaves it so'}`,
        advice: last.kind === 'exited' ? advice : `${adviceFor(name, last)} ${advice}`,
        logTail,
      },
    ];
  }
  const next =
    phase === 'backingOff' ? `it restarts after a wait of ${Math.ceil(waitMs / 1000)} s` : 'restarting it';
  return ['created', 'running', 'examining'].includes(phase)
    ? []
    : [{ reason: `${reason}; ${next}`, advice: adviceFor(name, last), logTail }];
}

/** What keeps the declared version from being the current one. */
function obstacle(context: Context): Remark | undefined {
  const { secretOutage, fetchOutage, storeOutage, loaded, proposal } = context;
  if (storeOutage && (!loaded || proposal)) {
    const what = loaded ? 'the new version cannot be stored' : 'its record cannot be read';
    return {
      reason: `${what}: ${storeOutage.reason}`,
      advice: DISK_ADVICE,
    };
  }
  if (secretOutage) {
    const { reason } = secretOutage;
    const commands = [...reason.matchAll(/secret "([^"]+)"/g)].map(
      ([, name]) => `\`troupe secret set ${name}\``,
    );
    return { reason, advice: commands.length > 0 ? `Run ${commands.join(', ')}.` : DISK_ADVICE };
  }
  if (fetchOutage) {
    const advice =
      "Check the image's name, `auth` and the link to the registry. The pull is tried again. An image built on this device needs a tag other than `latest`.";
    if (fetchOutage.reason.startsWith('cannot create'))
      return {
        reason: fetchOutage.reason,
        advice: 'The cluster does not take the Pod that fetches the image. It is tried again.',
      };
    const isBuild = fetchOutage.reason.startsWith('cannot build');
    return {
      reason: fetchOutage.reason,
      advice: isBuild ? 'Mend the Dockerfile or its folder. The build is tried again.' : advice,
    };
  }
  return rejection(context);
}

function rejection(context: Context): Remark | undefined {
  const { record, wanted, proposal } = context;
  const isMovingOn = context.refresh ?? proposal ?? chosenRelease(context);
  if (!isMovingOn && record.rejected && declaredAs(record.rejected) === wanted?.version) {
    const { version, ending } = record.rejected;
    const advice =
      'That version is not tried again. Change its containers or secrets, or set a new `configVersion`.';
    return {
      reason: `version ${version} was rolled back: ${ending.reason}`,
      advice,
      logTail: ending.logTail,
    };
  }
  return undefined;
}

function comingUp(context: Context): Remark[] {
  const jobs = jobsToCome(context).filter(({ phase }) => phase === 'running');
  return [
    ...jobs.map(({ name }) => ({ reason: `waiting for the job ${name}` })),
    ...hindrances(context).map((each) => ({
      reason: describeHindrance(each),
      ...(each.never?.endsWith('check') && {
        advice: `Give ${each.name} a health check, or wait only for its start.`,
      }),
    })),
  ];
}

/** All that a user should know, the most pressing first. */
export function remarksOf({ context }: ApplicationSnapshot): Remark[] {
  const { name, spec, device, record, listingOutage, outage, progress } = context;
  const elsewhere = spec && whyNotHere(spec, device);
  const remarks: (Remark | undefined | false | '')[] = [
    listingOutage && { reason: `the runtime is unreachable: ${listingOutage.reason}`, advice: ENGINE_ADVICE },
    !spec && { reason: 'it is no longer declared' },
    elsewhere && {
      reason: `not scheduled here: ${elsewhere}`,
      advice: 'Change `scheduling`, or start the agent with `--label KEY=VALUE`.',
    },
    record.stopped && { reason: 'stopped by the user', advice: `\`troupe start ${name}\` starts it.` },
    outage && { reason: `trying again: ${outage.reason}` },
    ...context.members.flatMap((member) => ofMember(context, member)),
    progress && { reason: progress },
    belongsHere(context) && obstacle(context),
    ...unchecked(context).map((member) => ({ reason: `waiting for the health check of ${member.name}` })),
    ...(shouldRun(context) ? comingUp(context) : []),
    chosenRelease(context) && {
      reason: 'rolled back by the user, and held at this version',
      advice: `This holds until the manifest changes, or \`troupe update ${name}\`.`,
    },
    shouldRun(context) &&
      onTrial(context) && { reason: `on trial; if it fails, version ${record.fallback?.version} returns` },
    ...(record.current?.pins ?? []).map(
      ({ caveat }) => caveat && { reason: caveat.reason, advice: CAVEAT_ADVICE[caveat.kind] },
    ),
  ];
  return remarks.filter((remark) => typeof remark === 'object');
}

/** What it decided on its last listing. */
export function doingOf({ context }: ApplicationSnapshot): string {
  if (context.seenAt === undefined) return 'waiting for the runtime';
  const { action, reason } = decide(gate, context);
  return action === 'open' ? decide(advancing, context).reason : reason;
}

/** How many tries a runtime gets before someone who waits is told that it is down. */
const TRIES_BEFORE_FAILURE = 3;

/** Whether the declared version has come to run, or failed to; nothing while that is open. */
export function outcomeOf(
  snapshot: ApplicationSnapshot,
): { readonly failure?: string; readonly isRolledBack?: boolean } | undefined {
  const { context } = snapshot;
  const { listingOutage, outage } = context;
  const stuck = [listingOutage, outage].find((trouble) => trouble && trouble.times >= TRIES_BEFORE_FAILURE);
  if (stuck) return { failure: stuck.reason };
  const atRest = !context.stale && snapshot.matches({ observation: 'idle' });
  if (!shouldRun(context)) return atRest && stateOf(snapshot) === 'stopped' ? {} : undefined;
  if (context.loaded && !context.identified) return undefined;
  const blocked = context.progress ? undefined : obstacle(context);
  if (blocked) return { failure: blocked.reason, isRolledBack: rejection(context) !== undefined };
  if (!atRest || successor(context) !== undefined || context.proposal || onTrial(context)) return undefined;
  if (stateOf(snapshot) === 'running') return {};
  const isDown = snapshot.matches({ life: 'failed' }) || snapshot.matches({ life: 'exited' });
  if (!isDown || inPhase(context, 'examining', 'deleting').length > 0) return undefined;
  const failing = down(context).find(({ phase, last }) => phase === 'backingOff' || last?.kind !== 'exited');
  const failure = (failing?.last ?? deadlock(context))?.reason;
  return failure === undefined && isComingUp(context) ? undefined : { failure };
}
