import type { Value } from '../../../machines/pipelines/values/value.ts';
import { wholeNumber } from '../arguments/parse.ts';
import type { Cli, JsonFlag } from '../context.ts';
import { lineageView } from '../terminal/lineage-view.ts';
import { print, printJson, readerGone } from '../terminal/output.ts';

export function addLineageCommand({ command, agent }: Cli): void {
  command('lineage', "show a value's ancestors, and how each was made", [
    'troupe lineage ID',
    'troupe lineage --forwards ID',
  ])
    .argument('<id>', 'an id from "troupe values" or "troupe push"')
    .option('--forwards', 'show what was made from it')
    .option('--depth <steps>', 'go no further than this', wholeNumber(1))
    .option('--json', 'print the values, nearest first, one JSON object a line')
    .action(
      async (
        id: string,
        { forwards = false, depth = Infinity, json }: JsonFlag & { forwards?: boolean; depth?: number },
      ) => {
        const relatives: Value[] = [];
        for await (const { value, distance } of agent().lineage({ id, forwards }, readerGone)) {
          if (distance > depth) break;
          if (json) await printJson(value);
          else relatives.push(value);
        }
        if (!json)
          for (const line of lineageView(await agent().value({ id }), relatives, forwards, depth))
            await print(line);
      },
    );
}
