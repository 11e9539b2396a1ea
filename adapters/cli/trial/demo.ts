import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunningAgent, RunOptions } from '../../../actors/ports/agent.ts';
import { describeProblem } from '../../../actors/ports/manifests.ts';
import type { Image } from '../../../actors/ports/runtime.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { describeEvent } from '../../shared/terminal.ts';
import { dockerTrouble, withDocker } from '../docker.ts';
import { lineageView } from '../terminal/lineage-view.ts';
import { note, print } from '../terminal/output.ts';
import { statusView } from '../terminal/status-view.ts';
import type { Toolbox } from '../toolbox.ts';
import { commonestWord, FILES, IMAGE, PIPELINE, serviceManifest } from './demo-content.ts';
import { INTERRUPTED, interruption, withThrowawayAgent } from './throwaway.ts';

const PULL_MS = 45_000;
const TOUR_MS = 240_000;
const UPLOAD_EVERY_MS = 3000;

interface Tour {
  readonly tools: Toolbox;
  readonly agent: RunningAgent;
  readonly inContainers: boolean;
  readonly signal: AbortSignal;
}

const say = (lines: string): Promise<void> => print(lines.replace(/^(?=.)/gm, '   '));

export async function demo(tools: Toolbox, asked: RunOptions['runtime'], stay = false): Promise<void> {
  await tools.ensureNatsServer();
  const signal = interruption(stay ? undefined : TOUR_MS);
  const { trouble, image } =
    asked === 'process' ? { trouble: 'you asked for it' } : await getImage(tools, signal);
  if (trouble && asked === 'docker') throw new Refused(trouble);
  try {
    signal.throwIfAborted();
    await takeTour(tools, trouble, stay, signal);
  } finally {
    if (image?.pulled) await withDocker(tools, (docker) => docker.removeImage(image.id));
  }
  await print(
    '\nAll is cleaned up. Next, docs/learn/tutorial.md installs Troupe and runs manifests of your own.',
  );
}

async function takeTour(
  tools: Toolbox,
  trouble: string | undefined,
  stay: boolean,
  signal: AbortSignal,
): Promise<void> {
  await print(
    trouble
      ? `This tour uses the process runtime, and no containers: ${trouble}`
      : `This tour uses Docker, with the image ${IMAGE}.`,
  );

  const events: AgentEvent[] = [];
  const options: RunOptions = {
    runtime: trouble ? 'process' : 'docker',
    listen: { host: '127.0.0.1', port: 0 },
    log(event) {
      if (event.level !== 'debug') events.push(event);
    },
  };
  await withThrowawayAgent(tools, options, signal, async (agent) => {
    const tour = { tools, agent, inContainers: !trouble, signal };
    try {
      await healService(tour);
      await runPipeline(tour);
    } catch (error) {
      if (signal.reason !== INTERRUPTED) for (const event of events.slice(-10)) note(describeEvent(event));
      throw error;
    }
    await print('\n5. See it all, as "troupe status" shows it');
    await say(statusView(await agent.control.status({}, signal)));
    if (stay) await stayUp(tour);
  });
}

/** Ctrl-C is how this part is meant to end. */
async function stayUp({ agent: { control, stateDir }, signal }: Tour): Promise<void> {
  await print(
    '\n6. Watch it in the inspector, while the files go through again and again. Ctrl-C ends the tour',
  );
  await say(await control.inspector({}, signal));
  await say(`Other commands reach this agent with --state-dir ${stateDir}`);
  const to = { pipeline: 'words', task: 'upload', output: 'out' };
  while (!signal.aborted)
    for (const [name, contents] of Object.entries(FILES))
      await sleep(UPLOAD_EVERY_MS, undefined, { signal })
        .then(() => control.push({ to, name, bytes: [Buffer.from(contents)] }, signal))
        // The visitor may have deleted the pipeline.
        .catch(() => {});
}

async function getImage(tools: Toolbox, signal: AbortSignal): Promise<{ image?: Image; trouble?: string }> {
  const trouble = await dockerTrouble(tools);
  if (trouble) return { trouble };
  const deadline = AbortSignal.timeout(PULL_MS);
  try {
    const request = { image: IMAGE, pull: 'ifAbsent' } as const;
    return {
      image: await withDocker(tools, (docker) =>
        docker.ensureImage(request, AbortSignal.any([signal, deadline])),
      ),
    };
  } catch (error) {
    const reason = deadline.aborted ? `it took over ${PULL_MS / 1000} s` : messageOf(error);
    return { trouble: `the image ${IMAGE} cannot be had: ${reason}` };
  }
}

async function apply({ agent: { control }, signal }: Tour, file: string, manifest: object): Promise<void> {
  const { ok, changes, problems } = await control.apply(
    { files: [{ file, bytes: Buffer.from(JSON.stringify(manifest)) }] },
    signal,
  );
  if (!ok) throw new Refused(problems.map(describeProblem).join('\n'));
  for (const each of changes) await control.settled(each, signal);
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

async function answerOf(url: string, signal: AbortSignal, unlike?: string): Promise<string> {
  for (; ; await sleep(50, undefined, { signal })) {
    const answer = await fetch(url, { signal: AbortSignal.timeout(2000) })
      .then(async (response) => (response.ok ? (await response.text()).trim() : ''))
      .catch(() => '');
    if (answer && answer !== unlike) return answer;
  }
}

async function healService(tour: Tour): Promise<void> {
  const { inContainers, signal } = tour;
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/`;
  const identity = inContainers ? 'a random id' : 'its process id';

  await print('\n1. Start a service');
  await apply(tour, 'hello.json', serviceManifest(port, inContainers));
  const before = await answerOf(url, signal);
  await say(`${url} answers with ${identity}: ${before}`);

  await print('\n2. Kill it, and watch it heal');
  await say(`Killed ${inContainers ? await killContainer(tour) : killProcess(before)}.`);
  const killedAt = performance.now();
  const after = await answerOf(url, signal, before);
  await say(`${Math.round(performance.now() - killedAt)} ms later, a new one answers: ${after}`);
}

function killContainer({ tools, agent, signal }: Tour): Promise<string> {
  return withDocker(tools, async (docker) => {
    const [container] = await docker.list(
      { [LABEL.agent]: agent.name, [LABEL.application]: 'hello' },
      signal,
    );
    if (!container) throw new Error("the service's container was not found");
    await docker.stop(container.id, 0, signal);
    return `container ${container.id.slice(0, 12)}`;
  });
}

function killProcess(pid: string): string {
  if (!/^[1-9]\d+$|^[2-9]$/.test(pid))
    throw new Error(`the service answered "${pid}", which is no process id`);
  process.kill(Number(pid), 'SIGKILL');
  return `process ${pid}`;
}

async function runPipeline(tour: Tour): Promise<void> {
  const { agent, signal } = tour;
  const { control } = agent;
  await print('\n3. Send files through a pipeline that finds the commonest word: upload → split → commonest');
  await apply(tour, 'words.json', PIPELINE);
  for (const [name, contents] of Object.entries(FILES)) {
    const path = join(agent.stateDir, name);
    await writeFile(path, contents);
    const response = await fetch(`${agent.url}/drop/words/upload?name=${name}`, {
      method: 'POST',
      body: await readFile(path),
      signal,
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(`the upload of ${name} failed: ${answer}`);
    await say(`${name}: ${contents.trim()}`);
  }
  await control.drained({ name: 'words' }, signal);

  const results = await collect(
    control.values({ of: { pipeline: 'words', task: 'commonest', output: 'out' } }, signal),
  );
  const files = Object.entries(FILES);
  const [first] = results;
  if (!first || results.length !== files.length)
    throw new Error(`${files.length} files gave ${results.length} results`);
  await print();
  for (const [index, { id }] of results.entries()) {
    const [name = '', contents = ''] = files[index] ?? [];
    const result = (await text(control.read({ id }, signal))).trim();
    if (result !== commonestWord(contents))
      throw new Error(`${name} gave "${result}", not "${commonestWord(contents)}"`);
    await say(`${name} → ${result.replace(' ', ' × ')}`);
  }

  await print('\n4. Ask where the first result came from, as "troupe lineage" shows it');
  const ancestors = (await collect(control.lineage({ id: first.id }, signal))).map(({ value }) => value);
  for (const line of lineageView(first, ancestors, false)) await say(line);
}

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
