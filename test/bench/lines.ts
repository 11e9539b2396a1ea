import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import type { Scope } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { indexes } from './line-counts.ts';
import { elapsedMs } from './measure.ts';
import { awaitValues, checkValues } from './publications.ts';
import { batchQuery, manifestOf, startAgent } from './small-values.ts';

const KEPT = 10;

const bytesIn = (folder: string): number => Number.parseInt(execFileSync('du', ['-sb', folder]).toString());

/** An agent, and a function that makes a value of each line of one file, and keeps every tenth. */
export async function startLines(scope: Scope) {
  const { agent, client } = await startAgent(scope, { settings: { pipelines: { sweepGraceMs: 0 } } });
  let made = 0;

  async function timeLines(count: number) {
    const name = `lines${made++}`;
    const text = indexes(count)
      .map((n) => `{"n":${n}}\n`)
      .join('');
    const cwd = tempDir(scope, { lines: text });
    const tasks = [
      { name: 'drop', type: 'FileDrop' },
      { name: 'split', type: 'FileSplit', inputs: [{ name: 'in', from: 'drop' }] },
      batchQuery('split', `select(.n % ${KEPT} == ${KEPT - 1}) | .n`),
    ];
    await agent.apply(manifestOf(name, tasks), '--wait');
    const results = Math.floor(count / KEPT);
    const { all } = await awaitValues(client, name, results);
    const ms = await elapsedMs(() =>
      Promise.all([agent.run(['push', `${name}/drop/out`, 'lines'], { cwd }), all]),
    );
    await checkValues(agent, name, results, (index) => KEPT * index + KEPT - 1);
    // The file is stored once whole, and once as its lines.
    const overhead = () =>
      bytesIn(join(agent.stateDir, 'nats')) + bytesIn(join(agent.stateDir, 'files')) - 2 * text.length;
    const unsweptBytes = overhead();
    // A purge waits for a whole round of retention.
    await agent.apply(manifestOf('other', [tasks[0]]), '--wait');
    await agent.control.delete({ name: 'other', purge: true });
    const overheadBytes = overhead();
    await agent.control.delete({ name, purge: true });
    return { ms, overheadBytes, unsweptBytes };
  }
  return { agent, timeLines };
}
