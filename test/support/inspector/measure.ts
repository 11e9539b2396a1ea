// Measures what the recorder costs and how the page answers under load. docs/performance.md has the method.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { range } from '../pipelines.ts';
import { launchChromium } from './browser.ts';

const APPLICATIONS = 1000;
const PER_SECOND = 500;
const ROUNDS = 7;
const ROUND = 4 * PER_SECOND;

/** In a child: one agent, which makes snapshots when it is told to. */
async function serve(stateDir?: string) {
  const agent = await (await import('./load.ts')).startLoadedAgent(APPLICATIONS, stateDir);
  process.on('disconnect', () => process.exit());
  process.on('message', (snapshots: number) => {
    void (async () => {
      const before = await agent.published();
      const [cpu, startedAt] = [process.cpuUsage(), performance.now()];
      await agent.run(snapshots, PER_SECOND);
      const { user, system } = process.cpuUsage(cpu);
      const perSecond = (snapshots * 1000) / (performance.now() - startedAt);
      if ((await agent.published()) - before !== snapshots) throw new Error('Snapshots are missing');
      process.send?.({ cpu: (user + system) / snapshots, perSecond });
    })();
  });
  process.send?.(stateDir ? (await agent.listen()).siteUrl : '');
}

const answerOf = async (child: ChildProcess) => (await once(child, 'message'))[0];
const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Number.NaN;

function start(...args: string[]): ChildProcess {
  return fork(fileURLToPath(import.meta.url), ['agent', ...args]).on(
    'exit',
    (code) => code && process.exit(code),
  );
}

function run(child: ChildProcess, snapshots: number): Promise<{ cpu: number; perSecond: number }> {
  child.send(snapshots);
  return answerOf(child);
}

async function measureRecorder(off: ChildProcess, on: ChildProcess) {
  const rounds: { without: number; with: number; perSecond: number }[] = [];
  // Both run at once, so that whatever else the machine does weighs on both. The first two rounds warm up.
  for (const round of range(ROUNDS + 2)) {
    const [a, b] = await Promise.all([run(off, ROUND), run(on, ROUND)]);
    if (round > 2) rounds.push({ without: a.cpu, with: b.cpu, perSecond: b.perSecond });
  }
  const of = (read: (round: (typeof rounds)[0]) => number) => median(rounds.map(read));
  const losses = rounds.map((round) => (100 * (1 - round.without / round.with)).toFixed(1));
  console.log(
    `CPU a snapshot: ${of((r) => r.without).toFixed(0)} µs off, ${of((r) => r.with).toFixed(0)} µs on`,
  );
  console.log(`Throughput lost: ${median(losses.map(Number))}% (rounds: ${losses.join(', ')})`);
  console.log(`Snapshots a second: ${of((r) => r.perSecond).toFixed(0)}`);
}

async function measurePage(on: ChildProcess, url: string) {
  const browser = await launchChromium();
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(url);
  await page.getByText('Live', { exact: true }).waitFor();
  for (const view of ['/', '/actor/application:app-500', '/pipeline/load?task=copy', '/timeline']) {
    await page.evaluate(`location.hash = '#${view}'`);
    const running = run(on, 2 * ROUND);
    // From the moment at which an input would arrive until the next frame is drawn.
    const delays: number[] = await page.evaluate(`(async () => {
      const delays = [];
      for (const end = performance.now() + 8000; performance.now() < end; ) {
        const due = performance.now() + 50;
        await new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), 50));
        delays.push(performance.now() - due);
      }
      return delays.sort((a, b) => a - b);
    })()`);
    const at = (share: number) => delays[Math.floor((delays.length - 1) * share)]?.toFixed(0);
    const { perSecond } = await running;
    console.log(
      `#${view}: ${at(0.5)} ms median, ${at(0.95)} ms p95, ${at(1)} ms worst, at ${perSecond.toFixed(0)}/s`,
    );
  }
  await browser.close();
}

const [part, stateDir] = process.argv.slice(2);
if (part === 'agent') await serve(stateDir);
else {
  const folder = mkdtempSync(join(tmpdir(), 'troupe-measure-'));
  const [off, on] = [part === 'page' ? undefined : start(), start(folder)];
  try {
    const [, url] = await Promise.all([off && answerOf(off), answerOf(on)]);
    if (off) await measureRecorder(off, on);
    off?.kill();
    if (part !== 'recorder') await measurePage(on, url);
  } finally {
    off?.kill();
    on.kill();
    await once(on, 'exit');
    rmSync(folder, { recursive: true, force: true });
  }
}
