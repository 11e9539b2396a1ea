/** How much of the machine a service may use, and its `deploy` section. */
import { type Item, isText, itemAt, mapAt, refuse, textOf, withDefaults } from './item.ts';
import { readInteger } from './quantities.ts';
import { type ItemShape, mustBe } from './shape.ts';
import {
  all,
  between,
  count,
  decimal,
  duration,
  flag,
  integer,
  kept,
  labels,
  list,
  mapOf,
  oneOf,
  orNull,
  record,
  size,
  text,
  texts,
  truncated,
  uniqueTexts,
  wholeSize,
} from './values.ts';

const limit = kept(integer);
export const ulimits = mapOf({
  ...record({ soft: limit, hard: limit }, { required: ['soft', 'hard'] }),
  ...integer,
  wanted: 'a whole number, or a map of "soft" and "hard"',
});

const COUNT = 'a whole number or "all"';
const deviceRequest = record(
  {
    driver: text,
    ...all(uniqueTexts, 'capabilities device_ids'),
    options: labels,
    count: {
      wanted: COUNT,
      kept: true,
      accepts: (item) => isText(item) || Number.isInteger(item.value),
      read: (item) => (/^all$/i.test(textOf(item)) ? -1 : (readInteger(textOf(item)) ?? mustBe(item, COUNT))),
    },
  },
  {
    finish: (item) => {
      if (!itemAt(item, 'device_ids')) return withDefaults(item, { count: -1 });
      return itemAt(item, 'count') ? refuse(item.at, 'give "count" or "device_ids", not both') : item;
    },
  },
);

const gpus = list(deviceRequest, {
  wanted: '"all" or a list',
  long: (item: Item) =>
    item.value === 'all' ? { at: item.at, value: [mapAt(item.at, { count: item })] } : item,
});

const rates = list(record({ path: text, rate: wholeSize }));

const memory: ItemShape = { ...size, accepts: isText };
const rollout = record({
  parallelism: count,
  ...all(duration, 'delay monitor'),
  failure_action: text,
  max_failure_ratio: decimal,
  order: oneOf('start-first', 'stop-first'),
});

const deploy = record({
  ...all(text, 'mode endpoint_mode'),
  replicas: count,
  labels,
  ...all(rollout, 'update_config rollback_config'),
  restart_policy: record({ condition: text, max_attempts: count, ...all(duration, 'delay window') }),
  placement: record({
    constraints: texts,
    preferences: list(record({ spread: text })),
    max_replicas_per_node: integer,
  }),
  resources: record({
    limits: kept(record({ cpus: decimal, memory, pids: integer })),
    reservations: kept(
      record({
        cpus: decimal,
        memory,
        devices: list({ ...deviceRequest, required: ['capabilities'] }),
        generic_resources: list(record({ discrete_resource_spec: record({ kind: text, value: truncated }) })),
      }),
    ),
  }),
});

export const resourceKeys: Readonly<Record<string, ItemShape>> = {
  deploy: kept(orNull(deploy)),
  scale: count,
  cpus: decimal,
  cpuset: text,
  cpu_count: between(0, Infinity),
  cpu_percent: between(0, 100),
  ...all(truncated, 'cpu_shares cpu_quota cpu_period cpu_rt_period cpu_rt_runtime pids_limit'),
  ...all(size, 'mem_limit memswap_limit shm_size'),
  ...all(wholeSize, 'mem_reservation mem_swappiness'),
  oom_kill_disable: flag,
  oom_score_adj: between(-1000, 1000),
  blkio_config: record({
    weight: integer,
    weight_device: list(record({ path: text, weight: integer })),
    ...all(rates, 'device_read_bps device_read_iops device_write_bps device_write_iops'),
  }),
  ulimits,
  gpus,
};
