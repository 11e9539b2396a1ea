import type { Command } from 'commander';
import type { ValueFilter } from '../../../actors/ports/agent.ts';
import { nthUploadKey, type OutputChoice, type ShownValue } from '../../../actors/ports/control.ts';
import type { Keys } from '../../../machines/pipelines/values/value.ts';
import { uploadsOf } from '../arguments/input.ts';
import { eventTime, nonEmpty, outputChoice, valueKey } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { pushInOrder } from '../pushing.ts';
import {
  type Columns,
  keysView,
  note,
  print,
  printJson,
  printList,
  printPayload,
  readerGone,
} from '../terminal/output.ts';

const COLUMNS: Columns<ShownValue> = {
  ID: ({ id }) => id,
  CREATED: ({ createdAt }) => createdAt,
  BYTES: ({ size }) => size,
  NAME: ({ name }) => name,
  KEYS: ({ keys }) => keysView(keys),
};

const OUTPUT = [
  '<pipeline/task[/output]>',
  'the output; a task that has one is enough',
  outputChoice,
] as const;

interface PushFlags extends JsonFlag {
  readonly key?: string;
  readonly set?: Keys;
  readonly time?: string;
}

const withFilters = (command: Command): Command =>
  command
    .option('--name <glob>', 'only the values whose name matches', nonEmpty)
    .option('--where <key=value>', 'only the values with this key (repeatable)', valueKey);

export function addValueCommands({ command, agent }: Cli): void {
  command('push', 'publish files, in order, as values of an output; prints each id once it is stored', [
    'troupe push linecount/upload/file a.txt b.txt',
    'troupe push --set sample=A --set run=0412 lab/upload reads.txt',
    'date | troupe push --key monday linecount/upload/file -',
  ])
    .argument(...OUTPUT)
    .argument('<file...>', 'files; - is stdin')
    .option('--set <key=value>', 'give each value this key (repeatable)', valueKey)
    .option('--time <time>', 'their event time, such as 2026-03-01T12:00:00Z', eventTime)
    .option('--key <key>', 'repeating the command with the same key adds nothing', nonEmpty)
    .option(...JSON_FLAG)
    .action(async (to: OutputChoice, paths: string[], { key, set, time, json }: PushFlags) => {
      const uploads = (await uploadsOf(paths)).map((upload, index) => ({
        ...upload,
        keys: set,
        time,
        key: nthUploadKey(key, index),
      }));
      let index = 0;
      for await (const id of pushInOrder(agent(), to, uploads)) {
        await (json ? printJson({ id, file: paths[index] }) : print(id));
        index += 1;
      }
    });

  withFilters(
    command('values', "list an output's values, oldest first", [
      'troupe values --follow linecount/count/lines',
      "troupe values --name '*.tsv' --where run=0412 lab/stats",
    ]),
  )
    .argument(...OUTPUT)
    .option('-f, --follow', 'go on as values are published')
    .option(...JSON_FLAG)
    .action((of: OutputChoice, { json, ...query }: JsonFlag & ValueFilter & { follow?: boolean }) =>
      printList(agent().values({ of, ...query }, readerGone), COLUMNS, { json, follow: query.follow }),
    );

  withFilters(
    command('get', "write an output's values into a folder, under their names; prints each path", [
      'troupe get lab/stats --to results',
      'troupe get lab/stats --where run=0412 --to results/0412',
    ]),
  )
    .argument(...OUTPUT)
    .requiredOption('--to <folder>', 'the folder; nothing in it is overwritten', nonEmpty)
    .option(...JSON_FLAG)
    .action(async (of: OutputChoice, { to, json, ...filter }: JsonFlag & ValueFilter & { to: string }) => {
      const { saveValues } = await import('../saving.ts');
      let count = 0;
      for await (const saved of saveValues(agent(), agent().values({ of, ...filter }), to)) {
        count += 1;
        await (json ? printJson(saved) : print(saved.path));
      }
      if (count === 0) note('There is no such value.');
    });

  command('cat', "print values' payloads; a folder comes as a tar archive", [
    'troupe cat ID > result.csv',
    'troupe cat ID | tar -x',
  ])
    .argument('<id...>', 'ids from "troupe values"')
    .action(async (ids: string[]) => {
      for (const id of ids) await printPayload(agent().read({ id }, readerGone));
    });
}
