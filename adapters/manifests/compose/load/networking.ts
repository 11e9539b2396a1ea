/** A service's networks, and the names that it can look up. */
import { fieldsOf, type Item, isList, isMap, isText, listOf, refuse, textOf } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { type ItemShape, mustBe } from './shape.ts';
import {
  all,
  listed,
  oneOrMore,
  options,
  orNull,
  record,
  text,
  textSet,
  truncated,
  uniqueTexts,
} from './values.ts';

const attachment = record({
  ...all(text, 'ipv4_address ipv6_address mac_address interface_name'),
  ...all(textSet, 'aliases link_local_ips'),
  ...all({ ...truncated, long: undefined }, 'priority gw_priority'),
  driver_opts: options,
});

/** A list of names, or a map from each to its settings. */
export const namesWith = (settings: ItemShape): ItemShape =>
  listed(orNull(settings), (name, { at }) => [name, { at, value: null }], true);

export const attachments = namesWith(attachment);

export const nameServers: ItemShape = {
  ...oneOrMore(textSet),
  finish: (item) => ({ at: item.at, value: listOf(item).filter(({ value }) => value !== '') }),
};

function hostsAsList(item: Item, loading: ProjectLoading): Item {
  if (!isMap(item.value)) return item;
  const value = [...fieldsOf(item)].flatMap(([host, given]) =>
    (isList(given.value) ? given.value : [given]).map((address) => {
      loading.spend(address.at, 1, host.length);
      return {
        at: address.at,
        value: `${host}=${isText(address) ? address.value : mustBe(address, 'text')}`,
      };
    }),
  );
  return { at: item.at, value };
}

function hostEntries(item: Item, loading: ProjectLoading): Item[] {
  const { at } = item;
  const written = textOf(item);
  const cut = written.indexOf(written.includes('=') ? '=' : ':');
  const host = written.slice(0, cut);
  if (cut < 1 || host.includes(':')) refuse(at, 'this must be HOST=ADDRESS or HOST:ADDRESS');
  return written
    .slice(cut + 1)
    .split(',')
    .map((address) => {
      loading.spend(at, 1, host.length);
      return { at, value: `${host}=${address.replace(/^\[(.+)\]$/, '$1')}` };
    });
}

export const extraHosts: ItemShape = {
  ...uniqueTexts,
  wanted: 'a map or a list',
  long: hostsAsList,
  finish: (item, loading) => ({
    at: item.at,
    value: listOf(item)
      .flatMap((each) => hostEntries(each, loading))
      .sort((one, other) => (textOf(one) < textOf(other) ? -1 : 1)),
  }),
};
