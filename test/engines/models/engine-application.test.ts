/** Generated paths of the application chart, with the production effects on a real Docker engine. */
import * as assert from 'uvu/assert';
import { createActor, toPromise } from 'xstate';
import { createApplications } from '../../../actors/applications/index.ts';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { sightingOf } from '../../../machines/applications/placement.ts';
import { applicationModel, settings, startOf, type World } from '../../models/application-model.ts';
import { liveDriver } from '../../models/harness/live-driver.ts';
import { endsCall, type Move, pathTo, type Scene, type Step, storyOf } from '../../models/harness/model.ts';
import { search } from '../../models/harness/search.ts';
import { mostTelling } from '../../models/harness/selection.ts';
import { Stage } from '../../models/harness/stage.ts';
import { world as fakeWorld, web } from '../../support/applications/world.ts';
import {
  ANY_CALL,
  CREATE,
  type DockerProxy,
  REMOVE,
  START,
  startDockerProxy,
} from '../../support/docker-proxy.ts';
import { docker, engine } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('application paths on Docker', { needs: ['docker'], timeoutMs: 400_000 });

const PATHS = 8;
const idler = web({
  image: 'localhost:5000/busybox:1',
  args: ['sh', '-c', 'trap "exit 0" TERM; touch /ready; sleep 3600 & wait'],
});

const CALLS = { create: CREATE, start: START, remove: REMOVE };
const FAULTS: Record<string, (proxy: DockerProxy, call: RegExp) => unknown> = {
  succeeds: () => {},
  'meets an outage': (proxy) => proxy.intercept(ANY_CALL, ({ response }) => response.destroy()),
  // The engine stays out of reach afterwards, or the adapter would find out for itself what happened.
  'loses its reply': (proxy, call) =>
    proxy.intercept(call, async ({ forward, response }) => {
      (await forward()).destroy();
      proxy.intercept(ANY_CALL, (later) => later.response.destroy());
      response.destroy();
    }),
  'is refused': (proxy, call) => proxy.answer(call, 400, { message: 'refused by the test' }),
};
const MISHAPS: Record<string, (id: string) => Promise<unknown>> = {
  crashes: (id) => docker('kill', id).then(() => docker('wait', id)),
  exits: (id) =>
    docker('exec', id, 'sh', '-c', 'until [ -e /ready ]; do sleep 0.1; done').then(() => docker('stop', id)),
  'is paused': (id) => docker('pause', id),
  'is removed': (id) => docker('rm', '--force', id),
};
const whatOf = ({ name }: Move<World>) => name.slice(name.indexOf(' ') + 1).replace(/ for container:.*/, '');

/** An engine cannot be made to answer late or from the past, and the disk and the registry stay well. */
function isDrivable(move: Move<World>, { calls }: Scene<World>): boolean {
  const { call, timer, reboot, name } = move;
  if (call)
    return (
      whatOf(move) === 'succeeds' ||
      (call.src === 'survey'
        ? whatOf(move) === 'meets an outage'
        : call.src in CALLS && whatOf(move) in FAULTS && name !== 'remove is refused')
    );
  if (reboot) return calls.every(({ src }) => src === 'survey');
  return !timer || !/deadline/i.test(name);
}

const stage = new Stage<World>({
  ...applicationModel,
  starts: [],
  adjust: (move, world, scene) =>
    isDrivable(move, scene) && (applicationModel.adjust?.(move, world, scene) ?? move),
});

async function drive(context, end: Scene<World>, agentName: string): Promise<void> {
  const proxy = await startDockerProxy(context);
  const witness = dockerRuntime({ host: engine.host, folder: tempDir(context) });
  const { deps } = fakeWorld(context);
  const containers = dockerRuntime({ host: proxy.host, folder: tempDir(context) });
  const branch = createApplications(
    { ...deps, containers, environment: { ...deps.environment, agentName } },
    settings,
  );
  const { actors } = (branch.logic as any).implementations.actors.application.implementations;
  const effects = { ...actors, ...actors.container.implementations.actors };
  const listing = async () =>
    (await witness.list({ 'troupe.agent': agentName }, AbortSignal.timeout(60_000))).map(sightingOf);

  const driver = liveDriver(stage.machine);
  const versions = new Map<string, string>();
  let live: Step = driver.boot(end.start.input);

  async function perform(move: Move<World>): Promise<Move<World>> {
    const call = live.calls.find(({ id }) => id === move.call?.id);
    if (!call || !endsCall(move)) {
      await MISHAPS[whatOf(move)]?.((await listing())[0]?.id as string);
      return move;
    }
    FAULTS[whatOf(move)]?.(proxy, CALLS[call.src]);
    const outcome = await toPromise(createActor(effects[call.src], { input: call.input }).start()).then(
      (output) => ({ output }),
      (error: unknown) => ({ error }),
    );
    proxy.clearFaults();
    if (call.src === 'identify') versions.set((outcome as any).output.version, (move.output as any).version);
    return { name: move.name, call, ...outcome };
  }

  for (const planned of pathTo(end).slice(1)) {
    const move = await perform(planned.move as Move<World>);
    live = move.reboot ? driver.boot(move.reboot.input) : driver.take(move, live);
    const outline = ({ snapshot, calls }: Step, seen: World['containers']) => ({
      state: snapshot.value,
      calls: calls.map(({ id }) => id).sort(),
      containers: seen.map(({ version, state }) => `${versions.get(version) ?? version} ${state}`),
    });
    assert.equal(
      outline(live, await listing()),
      outline(planned, planned.world.containers),
      `Docker left the path (${String(move.error)}):\n${storyOf(planned)}`,
    );
  }
}

test("the chart and the engine's containers do at each step what the model says", async (context) => {
  const ends = [
    startOf('faults', [idler, idler], { update: 1, fault: 2, refusal: 1, withdrawal: 1 }),
    startOf('endings', [idler], { crash: 1, mishap: 2, reboot: 1, command: 1 }),
  ].flatMap((start) => search(stage, start).scenes);
  const paths = mostTelling(ends, PATHS, ({ taken, move }) => [...taken, move?.name]);

  await docker('pull', idler.containers[0]?.image as string);
  await Promise.all(paths.map((end, index) => drive(context, end, `path-${index}`)));
  const scenes = paths.flatMap(pathTo);
  const taken = new Set(scenes.flatMap((scene) => scene.taken));
  console.log(
    `application on Docker: ${paths.length} paths, ${scenes.length} steps, ${taken.size} transitions`,
  );
});

test.run();
