import { call, messageOf, type Parameters, sleep } from './api.ts';
import { NOW } from './model/moments.ts';
import { route } from './route.ts';
import { connection, isRecording } from './session.ts';
import { type Child, h } from './ui/dom.ts';
import { toast } from './ui/toasts.ts';
import { counted } from './ui/words.ts';

const DOWNLOAD_POLL_MS = 500;

const post = <T>(name: string, parameters?: Parameters): Promise<T> =>
  call<T>(name, parameters, { method: 'POST' });

function attempt(what: string, work: Promise<unknown>): void {
  work.catch((error: unknown) => toast('bad', `Could not ${what}: ${messageOf(error)}`));
}

/** What the page shows of the past is no ground for acting. */
export const canAct = (): boolean => connection.state === 'live' && route.at === NOW;

export function actionButton(label: string, onclick: () => void, name = label, key = label): Child {
  const title = route.at === NOW ? undefined : 'Go back to live first';
  return (
    !isRecording() && h('button', { key, onclick, title, disabled: !canAct(), 'aria-label': name }, label)
  );
}

/** Stop and restart, or start, for an application or a pipeline. */
export function controls(name: string, isStopped: boolean): Child {
  const button = (label: string, key?: string): Child => {
    const verb = label.toLowerCase();
    const act = (): Promise<void> =>
      post(verb, { name }).then(() => toast('good', `Asked ${name} to ${verb}`));
    return actionButton(label, () => attempt(`${verb} ${name}`, act()), `${label} ${name}`, key);
  };
  // Stop and Start are one element, which keeps the focus.
  return h('span.controls', !isStopped && button('Restart'), button(isStopped ? 'Start' : 'Stop', 'switch'));
}

/** One snapshot that is set aside, or all those of a `PIPELINE/TASK`. */
type Chosen = { readonly id: string } | { readonly name: string };

export function retry(chosen: Chosen, label: string, isStopped: boolean): void {
  const when = isStopped ? ' once the pipeline is started. It is stopped now' : '';
  async function ask(): Promise<void> {
    const count = await post<number | null>('id' in chosen ? 'retry' : 'retry-all', chosen);
    if (count === 0)
      toast('warn', 'Nothing was retried. What is not whole runs only if it is retried by itself');
    else
      toast(
        isStopped ? 'warn' : 'good',
        `${count ? counted(count, 'snapshot') : label} will run again${when}`,
      );
  }
  attempt(`retry ${label}`, ask());
}

export function discard(chosen: Chosen, label: string): void {
  if (!confirm(`Discard ${label}? It cannot be retried afterwards.`)) return;
  const asked = post<number | null>('id' in chosen ? 'discard' : 'discard-all', chosen);
  attempt(
    `discard ${label}`,
    asked.then((count) => toast('good', `Discarded ${count === null ? label : counted(count, 'snapshot')}`)),
  );
}

export function rollBack(name: string, to: string): void {
  if (!confirm(`Roll ${name} back to version ${to}? That holds until its manifest changes.`)) return;
  attempt(
    `roll ${name} back`,
    post('rollback', { name, to }).then(() => toast('good', `${name} goes back to version ${to}`)),
  );
}

export function steerRollout(name: string, verb: string): void {
  if (verb === 'abort' && !confirm(`Take the new version of ${name} back from every device?`)) return;
  attempt(
    `${verb} the rollout of ${name}`,
    post('rollout', { name, verb }).then(() => toast('good', `Asked the rollout of ${name} to ${verb}`)),
  );
}

const SAVING = { export: 'export', download: 'download', bundle: 'make the support bundle' };

export function save(what: keyof typeof SAVING, parameters?: Parameters): void {
  async function fetchIt(): Promise<void> {
    const { url, ticket } = await post<{ url: string; ticket: string }>(what, parameters);
    Object.assign(document.createElement('a'), { href: url, download: '' }).click();
    let outcome: { error?: string } | null = null;
    while (outcome === null) outcome = await sleep(DOWNLOAD_POLL_MS).then(() => call('download', { ticket }));
    if (outcome.error) throw new Error(outcome.error);
  }
  attempt(SAVING[what], fetchIt());
}
