/** `OutputReady` carries no key, so a call that is made again looks like a second, equal value. */
import type { Workspace } from '../../ports/files.ts';

/** As many as one connection can have under way. */
const CALLS_AT_ONCE = 64;

type Answer = Promise<string | undefined>;

/** Gives a repeated call the answer that its caller did not wait for. */
export class UnheardAnswers {
  #unheard: { readonly call: string; readonly answer: Answer }[] = [];

  /** `gaveUp` aborts when the caller stops waiting. */
  async answer(call: string, gaveUp: AbortSignal | undefined, take: () => Answer): Answer {
    const index = this.#unheard.findIndex((unheard) => unheard.call === call);
    const earlier = index < 0 ? undefined : this.#unheard.splice(index, 1)[0];
    const answer = earlier?.answer.catch(() => undefined).then((id) => id ?? take()) ?? take();
    const keep = (): void => {
      this.#unheard = [...this.#unheard, { call, answer }].slice(-CALLS_AT_ONCE);
    };
    gaveUp?.addEventListener('abort', keep);
    return answer.finally(() => gaveUp?.removeEventListener('abort', keep));
  }

  /** The values that they stood for are published or dropped. */
  forget(): void {
    this.#unheard = [];
  }
}

/**
 * For a run that is adopted: the last values on its held list may never have been answered. If one of its first
 * calls equals one of those, nobody can tell whether that is one value or two, so the run is left to be repeated.
 */
export function guardAdoptedRun(workspace: Workspace): (output: string, uri: string) => Promise<void> {
  let last: Promise<string[]> | undefined;
  let calls = 0;
  const readLast = async (): Promise<string[]> => {
    const values: string[] = [];
    for await (const { output, uri } of workspace.held())
      if (values.push(`${output} ${uri}`) > CALLS_AT_ONCE) values.shift();
    return values;
  };
  return async (output, uri) => {
    if (calls >= CALLS_AT_ONCE) return;
    last ??= readLast().catch((error: unknown) => {
      last = undefined;
      throw error;
    });
    if ((await last).includes(`${output} ${uri}`)) await workspace.abandon();
    calls += 1;
  };
}
