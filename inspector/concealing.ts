/** A secret is masked where it is used. This also takes out one that was stored only after it had been printed. */
import type { AgentControl } from '../actors/ports/agent.ts';
import type { Redactor } from './redaction.ts';

const FREE_TEXT = ['message', 'reason', 'advice', 'line', 'logTail'] as const;

type Texts = { readonly [Field in (typeof FREE_TEXT)[number]]?: string | readonly string[] | undefined };

export function concealed<T extends Texts>(redactor: Redactor, item: T): T {
  const clean = (text: string): string => redactor.withoutSecrets(text);
  const fields = FREE_TEXT.flatMap((field) => {
    const text: Texts[typeof field] = item[field];
    return text === undefined ? [] : [[field, typeof text === 'string' ? clean(text) : text.map(clean)]];
  });
  return { ...item, ...(Object.fromEntries(fields) as Texts) };
}

export function concealing(redactor: Redactor, control: AgentControl): AgentControl {
  async function* each<T extends Texts>(items: AsyncIterable<T>): AsyncIterable<T> {
    for await (const item of items) yield concealed(redactor, item);
  }
  return {
    ...control,
    why: async (request, signal) =>
      (await control.why(request, signal)).map((one) => concealed(redactor, one)),
    events: (request, signal) => each(control.events(request, signal)),
    logs: (request, signal) => each(control.logs(request, signal)),
    failed: (request, signal) => each(control.failed(request, signal)),
  };
}
