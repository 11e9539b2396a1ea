/** How senders give a value its name, keys and time: in fields, as of a query or a form, or in headers. */
import { messageOf, Refused } from '../../kit/errors.ts';
import { checkedTraits, overlaid } from './traits.ts';
import type { Traits } from './value.ts';

/** Its name is `name`, `time` or `key.K`. Any other says nothing of a value. */
export type TraitField = readonly [name: string, text: string];

/** The fields that these headers stand for. Only a key's name keeps its case. */
export function fieldsInHeaders(headers: Iterable<readonly [string, string]>): TraitField[] {
  return [...headers].flatMap(([header, text]): TraitField[] => {
    const [, trait, key] = /^troupe-(?:(name|time)|key-(.*))$/is.exec(header) ?? [];
    if (trait !== undefined) return [[trait.toLowerCase(), text]];
    return key === undefined ? [] : [[`key.${key}`, text]];
  });
}

/** Refuses the first field that no value may have, unless `onFault` is there to hear of each that is left out. */
export function traitsInFields(fields: Iterable<TraitField>, onFault?: (reason: string) => void): Traits {
  const given = new Map<string, string>();
  let traits: Traits = {};
  for (const [field, text] of fields) {
    const key = field.startsWith('key.') ? field.slice('key.'.length) : undefined;
    if (key === undefined && (text === '' || !['name', 'time'].includes(field))) continue;
    try {
      if ((given.get(field) ?? text) !== text)
        throw new Refused(`the ${key === undefined ? field : `key ${key}`} is given twice, and not alike`);
      traits = checkedTraits(
        overlaid(traits, key === undefined ? { [field]: text } : { keys: { [key]: text } }),
      );
      given.set(field, text);
    } catch (error) {
      if (onFault === undefined) throw error;
      onFault(messageOf(error));
    }
  }
  return traits;
}
