import { messageOf } from '../../machines/kit/errors.ts';
import { checkedTraits, overlaid } from '../../machines/pipelines/values/traits.ts';
import type { Traits } from '../../machines/pipelines/values/value.ts';

function traitIn(header: string, text: string): Traits {
  if (/^troupe-name$/i.test(header)) return text === '' ? {} : { name: text };
  if (/^troupe-time$/i.test(header)) return { time: text };
  const [, key] = /^troupe-key-(.*)$/i.exec(header) ?? [];
  return key === undefined ? {} : { keys: { [key]: text } };
}

/** What a message's headers say of its value. Its sender may not be listening, so a bad one costs only itself. */
export function traitsInHeaders(headers: Iterable<readonly [string, string]>): {
  traits: Traits;
  faults: string[];
} {
  let traits: Traits = {};
  const faults: string[] = [];
  for (const [header, text] of headers) {
    try {
      traits = checkedTraits(overlaid(traits, traitIn(header, text)));
    } catch (error) {
      faults.push(`the header ${JSON.stringify(header.slice(0, 80))} is left out: ${messageOf(error)}`);
    }
  }
  return { traits, faults };
}
