import type { Command } from 'commander';
import type { ShownSetAside } from '../../../actors/ports/control.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { nonEmpty, taskAddress } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type Columns, keysView, note, print, printList, readerGone } from '../terminal/output.ts';
import { withProgress } from '../terminal/progress.ts';

const COLUMNS: Columns<ShownSetAside> = {
  ID: ({ id }) => id,
  TASK: ({ pipeline, task }) => `${pipeline}/${task}`,
  ATTEMPTS: ({ attempts }) => attempts,
  FAILED: ({ failedAt }) => failedAt,
  NAME: ({ name }) => name,
  KEYS: ({ keys }) => keysView(keys),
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
    command(verb, description, [`troupe ${verb} ID`, `troupe ${verb} --all lab/stats`])
      .argument('[id...]', 'ids from "troupe failed"')
      .option(
        '--all [pipeline[/task]]',
        'all that is set aside now, or all of this pipeline or task',
        nonEmpty,
      )
      .action(async (ids: string[], { all }: { all?: string | true }, self: Command) => {
        if (ids.length > 0 === (all !== undefined)) self.error('error: give either ids or --all');
        if (all !== undefined) {
          const count = await withProgress(
            () => `${verb}: going through what is set aside`,
            agent()[`${verb}All`]({ name: all === true ? undefined : all }),
          );
          return print(count === 0 ? 'nothing is set aside' : `${counted(count, 'snapshot')} ${outcome}`);
        }
        for await (const { id, refusal } of agent()[`${verb}Each`]({ ids })) {
          if (refusal === undefined) await print(`snapshot ${id} ${outcome}`);
          else {
            note(`error: ${refusal}`);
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

  command('replay', 'run values through a task again', [
    'troupe replay linecount/count ID',
    'troupe replay linecount/count --stale',
  ])
    .argument('<pipeline/task>', 'the task', taskAddress)
    .argument('[id...]', 'inputs of the task, or outputs of its to make again')
    .option('--stale', 'all that an older version of the task made')
    .action(async (task: TaskAddress, ids: string[], { stale }: { stale?: boolean }) => {
      const name = `${task.pipeline}/${task.task}`;
      if (ids.length > 0 === (stale === true)) throw new Refused('give either ids or --stale');
      if (!stale) {
        await agent().replay({ task, ids });
        return print(`${name} will run again`);
      }
      const { queued, unavailable } = await agent().replayStale({ task });
      if (queued + unavailable === 0) return print(`${name} has no stale result`);
      await print(`${counted(queued, 'snapshot')} of ${name} will run again`);
      if (unavailable > 0)
        throw new Refused(
          `${counted(unavailable, 'more snapshot')} cannot, since retention has removed an input`,
        );
    });

  command('flush', 'close open batches, groups and windows now', [
    'troupe flush lab',
    'troupe flush lab/stats --set-aside',
  ])
    .argument('<pipeline[/task]>', 'the pipeline, or one of its tasks')
    .option('--set-aside', 'also set aside the values that wait for a match')
    .action(async (name: string, { setAside }: { setAside?: boolean }) => {
      await agent().flush({ name, setAside });
      await print(`${name} is flushed`);
    });
}
