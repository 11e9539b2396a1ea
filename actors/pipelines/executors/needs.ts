/** What a task waits for at no cost in retries: its secrets, and the applications that it uses. */
import { OWN_LABEL, ownerLabels } from '../../../machines/applications/placement.ts';
import { isPasswordName } from '../../../machines/desired/passwords.ts';
import { messageOf, Postponed, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import { runnerOf } from '../../../machines/pipelines/runners/index.ts';
import { Lacking } from '../../../machines/pipelines/snapshot/failures.ts';
import type { Labels, Peer } from '../../../machines/workloads/workload.ts';
import { WITHHELD } from '../../applications/vault.ts';
import type { ImageRequest } from '../../ports/runtime.ts';
import type { Secrets } from '../../ports/state.ts';
import { RUN_LABEL } from '../runners/naming.ts';
import { OptionSecrets } from '../runners/option-secrets.ts';
import { type GivenSecrets, pathOf, type Stage } from '../stage.ts';

const LOOK_MS = 250;
/** For how long after its start an application may not be listening yet. */
const STARTING_MS = 10_000;
/** Sets of values kept for one task: a container may still have the log of an earlier one. */
const REMEMBERED_SETS = 32;
/** Enough to tell a change, and too little to tell a password by. */
const DIGEST_LENGTH = 4;

export interface Needs {
  /** By the names of their variables. */
  readonly secrets: Labels;
  readonly login: ImageRequest['auth'];
  readonly peers: readonly Peer[];
  /** By which a later look tells whether the run's secrets and applications are still the same. */
  readonly labels: Labels;
}

function forVariables(secrets: Secrets): Secrets {
  return {
    async get(name) {
      const secret = await secrets.get(name);
      if (secret?.type !== 'File') return secret;
      throw new Postponed(`the secret "${name}" has type File, so no variable can hold it`, LOOK_MS);
    },
  };
}

async function secretsOf(stage: Stage, plan: TaskPlan): Promise<{ values: Labels; digest?: string }> {
  const named = Object.entries(plan.spec.executor?.secrets ?? {});
  if (named.length === 0) return { values: {} };
  const read = new OptionSecrets(forVariables(stage.secrets));
  const values: [string, string][] = [];
  for (const [variable, name] of named) values.push([variable, await read.text(name)]);
  const digest = stage.environment.sha256(JSON.stringify([pathOf(plan), values]));
  const known = stage.givenSecrets.get(pathOf(plan)) ?? [];
  const others = known.filter((each) => each.digest !== digest);
  stage.givenSecrets.set(
    pathOf(plan),
    [...others, { digest, conceal: read.conceal }].slice(-REMEMBERED_SETS),
  );
  return { values: Object.fromEntries(values), digest: digest.slice(0, DIGEST_LENGTH) };
}

export async function loginOf({ secrets }: Stage, { spec }: TaskPlan): Promise<Needs['login']> {
  if (spec.executor?.auth === undefined) return undefined;
  const { fromSecret, ...login } = spec.executor.auth;
  if (fromSecret === undefined) return login;
  if (!isPasswordName(fromSecret))
    return { ...login, password: await new OptionSecrets(secrets).text(fromSecret) };
  return { ...login, password: new TextDecoder().decode((await secrets.get(fromSecret))?.value) };
}

/** The running containers of the applications that a task uses. `digest` changes when any is replaced. */
export async function peersOf(
  { runtime, environment, applications }: Stage,
  { spec }: TaskPlan,
  signal: AbortSignal,
): Promise<{ peers: Peer[]; digest?: string }> {
  if (spec.uses === undefined || applications === undefined) return { peers: [] };
  const peers: Peer[] = [];
  const lives: unknown[] = [];
  for (const name of spec.uses) {
    const workloads = await runtime.list(ownerLabels(environment.agentName, name), signal);
    const status = applications().find((each) => each.name === name);
    if (status?.state !== 'running') {
      const state =
        status === undefined ? 'not declared on this agent' : `not running: it is ${status.state}`;
      throw new Postponed(`waits for the application ${name}, which is ${state}`, LOOK_MS);
    }
    const running = workloads.filter(
      ({ state, stoppedFromOutside }) => state === 'running' && !stoppedFromOutside,
    );
    for (const { id, labels } of running) {
      const member = labels[OWN_LABEL.container] ?? labels[OWN_LABEL.exec];
      if (member !== undefined) peers.push({ id, name: member });
    }
    lives.push(status.version, status.restarts, running.map(({ id }) => id).sort());
  }
  return { peers, digest: environment.sha256(JSON.stringify(lives)).slice(0, 16) };
}

/** Rejects with `Postponed` while something is lacking. */
export async function needsOf(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<Needs> {
  const secrets = await secretsOf(stage, plan);
  const login = await loginOf(stage, plan);
  const { peers, digest } = await peersOf(stage, plan, signal);
  const labels = {
    ...(secrets.digest && { [RUN_LABEL.secrets]: secrets.digest }),
    ...(digest && { [RUN_LABEL.peers]: digest }),
  };
  return { secrets: secrets.values, login, peers, labels };
}

/** For `catch`. A run that has a run slot gives it up for the wait. */
export function asLack(plan: TaskPlan): (error: unknown) => never {
  return (error) => {
    throw error instanceof Postponed && runnerOf(plan).commitsAtExit ? new Lacking(error.message) : error;
  };
}

function unlessLacking(error: unknown): undefined {
  if (!(error instanceof Postponed)) throw error;
}

export async function secretsHaveChanged(stage: Stage, plan: TaskPlan, labels: Labels): Promise<boolean> {
  const now = await secretsOf(stage, plan).catch(unlessLacking);
  return now !== undefined && now.digest !== labels[RUN_LABEL.secrets];
}

/** Whether an application has stopped since a run with these labels began, or had only just started when a run that failed began. */
export async function lostItsPeers(
  stage: Stage,
  plan: TaskPlan,
  { labels, failedRunAt }: { labels: Labels; failedRunAt?: string },
  signal: AbortSignal,
): Promise<boolean> {
  if (labels[RUN_LABEL.peers] === undefined) return false;
  const now = await peersOf(stage, plan, signal).catch(unlessLacking);
  if (now === undefined || now.digest !== labels[RUN_LABEL.peers]) return true;
  if (failedRunAt === undefined) return false;
  for (const { id } of now.peers) {
    const startedAt = Date.parse((await stage.runtime.inspect(id, signal))?.startedAt ?? '');
    if (Math.abs(Date.parse(failedRunAt) - startedAt) < STARTING_MS) return true;
  }
  return false;
}

/** For the lines of a run with these labels. Without labels, it hides all that this agent has given the task. */
export async function concealerOf(
  stage: Stage,
  plan: TaskPlan,
  labels: Labels = {},
): Promise<(lines: readonly string[]) => string[]> {
  const digest = labels[RUN_LABEL.secrets];
  const known = (): readonly GivenSecrets[] => stage.givenSecrets.get(pathOf(plan)) ?? [];
  const isKnown = (): boolean =>
    digest === undefined || known().some((each) => each.digest.startsWith(digest));
  if (!isKnown()) await secretsOf(stage, plan).catch(unlessLacking);
  if (!isKnown()) return () => [WITHHELD];
  return (lines) => lines.map((line) => known().reduceRight((rest, { conceal }) => conceal(rest), line));
}

/** An error of the runtime may quote the command or a variable. */
export async function discreetly<T>(stage: Stage, plan: TaskPlan, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    const [message] = (await concealerOf(stage, plan))([messageOf(error)]);
    if (message === messageOf(error)) throw error;
    throw error instanceof Refused ? new Refused(message) : new Unavailable(message);
  }
}
