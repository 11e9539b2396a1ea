import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../support/agent.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../support/pipelines.ts';
import type { Scope } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { perSecond } from './measure.ts';
import { awaitValues, checkValues, natsOf } from './publications.ts';

export const CONCURRENCY = 4;

export const linesIn = (index: number): number => 50 + ((index * 37) % 200);
export const indexes = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

/** A folder of different text files, named from `0` up. */
export function textFiles(scope: Scope, count: number): string {
  const text = (index: number) => `file ${index} has this line many times\n`.repeat(linesIn(index));
  return tempDir(scope, Object.fromEntries(indexes(count).map((index) => [index, text(index)])));
}

/** A peer's side: `work` must leave the line count of each file of `from` under the same name in `to`. */
export function countedByPeer(
  scope: Scope,
  count: number,
  work: (from: string, to: string) => Promise<unknown>,
) {
  const from = textFiles(scope, count);
  return async () => {
    const to = tempDir(scope);
    const rate = await perSecond(count, () => work(from, to));
    for (const index of indexes(count))
      assert.is(readFileSync(join(to, String(index)), 'utf8').trim(), String(linesIn(index)));
    return rate;
  };
}

/** Troupe's side. Each round has a new pipeline, so the start of its warm workers is timed too. */
export async function countedByTroupe(
  scope: Scope,
  count: number,
  runtime: string,
  warm: boolean,
  sync = false,
) {
  const cwd = textFiles(scope, count);
  const agent = await startTestAgent(scope, { args: ['--runtime', runtime, ...(sync ? [] : ['--no-sync'])] });
  const client = await natsOf(scope, agent);
  const work = shell('work', 'drop', `wc -l < ${IN} > ${OUT}`, { warm, concurrency: CONCURRENCY });
  return async (round: number) => {
    const name = `lines${round}`;
    await agent.apply(pipeline(name, [fileDrop(), work]), '--wait');
    const { all } = await awaitValues(client, name, count);
    const push = ['push', `${name}/drop/out`, ...indexes(count).map(String)];
    const rate = await perSecond(count, () => Promise.all([agent.run(push, { cwd }), all]));
    await checkValues(agent, name, count, linesIn);
    await agent.control.delete({ name, purge: true });
    return rate;
  };
}
