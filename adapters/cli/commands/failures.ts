import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { SetAside, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { taskAddress } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type Columns, note, print, printList, readerGone } from '../terminal/output.ts';

const COLUMNS: Columns<SetAside> = {
  ID: ({ id }) => id,
  TASK: ({ pipeline, task }) => `${pipeline}/${task}`,
  ATTEMPTS: ({ attempts }) => attempts,
  FAILED: ({ failedAt }) => failedAt,
  REASON: ({ reason }) => reason,
};

const DECISIONS = [
  ['retry', 'will run again', 'run snapshots that were set aside again'],
  ['discard', 'discarded', 'give up snapshots that were set aside'],
] as const;

export function addFailureCommands({ command, agent }: Cli): void {
  command('failed', 'list the snapshots that were set aside', ['troupe failed', 'troupe failed --json'])
    .option(...JSON_FLAG)
    .action((flags: JsonFlag) => printList(agent().failed({}, readerGone), COLUMNS, flags));

  for (const [verb, outcome, description] of DECISIONS)
    command(verb, description, [`troupe ${verb} ID`])
      .argument('<id...>', 'ids from "troupe failed"')
      .action(async (ids: string[]) => {
        for (const id of new Set(ids)) {
          try {
            await agent()[verb]({ id });
            await print(`snapshot ${id} ${outcome}`);
          } catch (error) {
            if (!(error instanceof Refused)) throw error;
            note(`error: ${messageOf(error)}`);
            process.exitCode = 1;
          }
        }
      });

  command('repair', "give up a pipeline's damaged data, so that it goes on", [
    'troupe repair --dry-run linecount',
    'troupe repair linecount',
  ])
    .argument('<pipeline>', 'the pipeline')
    .option('--dry-run', 'only say what would be lost or repeated')
    .action(async (name: string, { dryRun }: { dryRun?: boolean }) => {
      const costs = await agent().repair({ name, dryRun });
      for (const cost of costs) await print(cost);
      if (costs.length === 0) await print(`nothing in ${name} needs repair`);
      else await print(dryRun ? 'nothing was changed' : `${name} goes on`);
    });

  command('replay', 'run values through a task again', ['troupe replay linecount/count ID'])
    .argument('<pipeline/task>', 'the task', taskAddress)
    .argument('<id...>', 'inputs of the task, or outputs of its to make again')
    .action(async (task: TaskAddress, ids: string[]) => {
      await agent().replay({ task, ids });
      await print(`${task.pipeline}/${task.task} will run again`);
    });
}
