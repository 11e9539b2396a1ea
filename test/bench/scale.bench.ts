import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../support/agent.ts';
import { suite } from '../support/suite.ts';
import { timeSimulatedStart } from './simulated.ts';
import { startLines } from './lines.ts';
import { compare, cpuMs, LONG, peakMb, record, residentMb, ROUNDS, sized } from './measure.ts';
import { sleepers, untilRunning } from './sleepers.ts';
import { queryPipeline, startQueries } from './small-values.ts';

const simulated = suite('simulated', LONG);

// The first start of each kind only warms up the compiler, which would otherwise flatter the larger size.
simulated('scale-applications', async () => {
  await timeSimulatedStart(1000);
  const sides = { troupe: () => timeSimulatedStart(1000), peer: () => timeSimulatedStart(100) };
  await compare('scale-applications', sides, 2 * ROUNDS + 1);
});

simulated.run();

const stream = suite('stream', { needs: ['nats'], ...LONG });

stream('scale-values', async (context) => {
  const { agent, client, timeValues } = await startQueries(context);
  const count = sized(1_000_000);
  const fifths: number[][] = [[], [], [], [], []];
  const every = Math.ceil(count / 50);
  async function timeMillion(): Promise<number> {
    let seen = 0;
    client.subscribe('troupe.out.*.work.out', {
      max: count,
      callback() {
        if (seen % every === 0) fifths[Math.floor((5 * seen) / count)].push(residentMb(agent.pid));
        seen++;
      },
    });
    return timeValues(count);
  }
  await timeValues(sized(10_000));
  await compare('scale-values', { troupe: timeMillion, peer: () => timeValues(sized(100_000)) });
  record({ row: 'scale-memory', troupe: fifths[4], peer: fifths[1] });
});

stream('scale-split', async (context) => {
  const peaks = { troupe: [] as number[], peer: [] as number[] };
  const bytes: number[] = [];
  const unswept: number[] = [];
  // Each round has an agent of its own, so that its peak is that round's.
  const side = (name: keyof typeof peaks, count: number) => async () => {
    const { agent, timeLines } = await startLines(context);
    const { ms, overheadBytes, unsweptBytes } = await timeLines(count);
    peaks[name].push(peakMb(agent.pid));
    if (name === 'troupe') bytes.push(overheadBytes / count);
    if (name === 'troupe') unswept.push(unsweptBytes / count);
    await agent.stop();
    return ms;
  };
  await compare('scale-split', {
    troupe: side('troupe', sized(1_000_000)),
    peer: side('peer', sized(100_000)),
  });
  record({ row: 'scale-split-memory', ...peaks });
  record({ row: 'scale-split-disk', troupe: bytes, peer: [] });
  record({ row: 'scale-split-unswept', troupe: unswept, peer: [] });
});

stream.run();

const SPAN_MS = 30_000;
const resting = suite('resting', { needs: ['docker', 'nats'], ...LONG });

resting('idle-cpu', async (context) => {
  const agent = await startTestAgent(context);
  await agent.apply(sleepers(context, 30).manifest);
  await agent.apply(queryPipeline('idle'), '--wait');
  await untilRunning(agent, 30);
  await sleep(30_000);
  const shares: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = cpuMs(agent.pid);
    await sleep(SPAN_MS);
    shares.push((100 * (cpuMs(agent.pid) - before)) / SPAN_MS);
  }
  const { applications } = await agent.status();
  assert.is(applications.filter(({ state, restarts }) => state === 'running' && restarts === 0).length, 30);
  record({ row: 'idle-cpu', troupe: shares, peer: [] });
});

resting.run();
