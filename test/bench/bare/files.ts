import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import Docker from 'dockerode';
import * as assert from 'uvu/assert';
import { engine } from '../../support/rig.ts';
import type { Scope } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { CONCURRENCY, indexes, linesIn, textFiles } from '../line-counts.ts';
import { perSecond } from '../measure.ts';
import { executing } from './chart.ts';
import { startStreams } from './values.ts';

/** Runs one command after another, each of which sees `folder` under its own path. */
type Lane = (folder: string) => { run(command: string): Promise<unknown>; end(): Promise<unknown> };

function shell(program: string, args: string[]): ReturnType<Lane> {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    run(command) {
      child.stdin.write(`sh -c '${command}'; echo\n`);
      return answers.next();
    },
    end() {
      child.stdin.end();
      return answers.next();
    },
  };
}

export const onHost: Lane = () => shell('sh', []);

export const inWarmContainer: Lane = (folder) =>
  shell('docker', ['run', '--rm', '--interactive', `--volume=${folder}:${folder}`, 'busybox', 'sh']);

export const inFreshContainers: Lane = (folder) => {
  const client = new Docker({ socketPath: engine.socketPath });
  const removals: Promise<unknown>[] = [];
  return {
    async run(command) {
      const HostConfig = { Binds: [`${folder}:${folder}`] };
      const made = await client.createContainer({ Image: 'busybox', Cmd: ['sh', '-c', command], HostConfig });
      await made.start();
      await made.wait();
      removals.push(made.remove());
    },
    end: () => Promise.all(removals),
  };
};

/** The bare side of a row of files: each is stored under its hash and counted, and its result is stored in NATS. */
export async function countedBare(scope: Scope, count: number, startLane: Lane) {
  const from = textFiles(scope, count);
  const stream = (await startStreams(scope, ['results'])).client.jetstream();

  return async () => {
    const store = tempDir(scope);
    const waiting = indexes(count).values();
    const results: string[] = [];
    const lanes: ReturnType<Lane>[] = [];
    async function work(): Promise<void> {
      const folder = tempDir(scope);
      const [input, output] = [join(folder, 'in'), join(folder, 'out')];
      const lane = startLane(folder);
      lanes.push(lane);
      for (const index of waiting) {
        const bytes = readFileSync(join(from, String(index)));
        const stored = join(store, createHash('sha256').update(bytes).digest('hex'));
        writeFileSync(stored, bytes);
        const end = executing();
        linkSync(stored, input);
        await lane.run(`wc -l < ${input} > ${output}`);
        results[index] = readFileSync(output, 'utf8').trim();
        await stream.publish('results', results[index]);
        for (const file of [input, output]) rmSync(file);
        end();
      }
    }
    const rate = await perSecond(count, () => Promise.all(indexes(CONCURRENCY).map(work)));
    await Promise.all(lanes.map((lane) => lane.end()));
    assert.is(results.join(), indexes(count).map(linesIn).join());
    return rate;
  };
}
