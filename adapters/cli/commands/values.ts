import type { OutputAddress, Value } from '../../../machines/pipelines/values/value.ts';
import { uploadsOf } from '../arguments/input.ts';
import { nonEmpty, outputAddress } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { pushInOrder } from '../pushing.ts';
import { type Columns, print, printJson, printList, printPayload, readerGone } from '../terminal/output.ts';

const COLUMNS: Columns<Value> = {
  ID: ({ id }) => id,
  CREATED: ({ createdAt }) => createdAt,
  BYTES: ({ size }) => size,
  NAME: ({ name }) => name,
};

export function addValueCommands({ command, agent }: Cli): void {
  command('push', 'publish files, in order, as values of an output; prints each id once it is stored', [
    'troupe push linecount/upload/file a.txt b.txt',
    'date | troupe push --key monday linecount/upload/file -',
  ])
    .argument('<pipeline/task/output>', 'the output', outputAddress)
    .argument('<file...>', 'files; - is stdin')
    .option('--key <key>', 'repeating the command with the same key adds nothing', nonEmpty)
    .option(...JSON_FLAG)
    .action(async (to: OutputAddress, paths: string[], { key, json }: JsonFlag & { key?: string }) => {
      const uploads = (await uploadsOf(paths)).map((upload, index) => ({
        ...upload,
        // No HTTP header holds a line feed, so the later files' keys cannot meet anyone else's.
        key: key && index > 0 ? `${key}\n${index}` : key,
      }));
      let index = 0;
      for await (const id of pushInOrder(agent(), to, uploads)) {
        await (json ? printJson({ id, file: paths[index] }) : print(id));
        index += 1;
      }
    });

  command('values', "list an output's values, oldest first", ['troupe values --follow linecount/count/lines'])
    .argument('<pipeline/task/output>', 'the output', outputAddress)
    .option('-f, --follow', 'go on as values are published')
    .option(...JSON_FLAG)
    .action((of: OutputAddress, flags: JsonFlag & { follow?: boolean }) =>
      printList(agent().values({ of, follow: flags.follow }, readerGone), COLUMNS, flags),
    );

  command('cat', "print values' payloads; a folder comes as a tar archive", [
    'troupe cat ID > result.csv',
    'troupe cat ID | tar -x',
  ])
    .argument('<id...>', 'ids from "troupe values"')
    .action(async (ids: string[]) => {
      for (const id of ids) await printPayload(agent().read({ id }, readerGone));
    });
}
