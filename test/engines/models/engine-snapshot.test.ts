/** Generated paths of the snapshot chart, taken by a whole agent on a real Docker engine and a real NATS. */
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { type RunningAgent, startAgent } from '../../../index.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { docker, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { type Move, pathTo, type Scene, stateOf, storyOf } from '../../models/harness/model.ts';
import { search } from '../../models/harness/search.ts';
import { mostTelling } from '../../models/harness/selection.ts';
import { Stage } from '../../models/harness/stage.ts';
import { SERVER } from '../../models/plans.ts';
import { snapshotModel, startOf, type World } from '../../models/snapshot-model.ts';

const test = suite('snapshot paths on Docker and NATS', { needs: ['docker', 'nats'], timeoutMs: 400_000 });

const PATHS = 8;
const KINDS = { batch: {}, warm: { warm: true }, server: SERVER };
const EXIT_CODES = {
  'run succeeds': 0,
  'run fails': 1,
  'server succeeds': 0,
  'server fails': 1,
  'job.done with a result': 0,
  'job.done with a failure': 1,
};
/** What the agent does by itself, at once. */
const AUTOMATIC = /^(cut|start|failure.saved|after retryBackoff|(endRun|pauseRun) succeeds|released)$/;

/** The model offers a seat again and again, where the agent grants it once. */
const isAutomatic = (name: string, { snapshot }: Scene<World>) =>
  AUTOMATIC.test(name) || (name === 'seat seat.granted' && stateOf(snapshot).endsWith('awaitingSeat'));

const history = (scene: Scene<World>) => pathTo(scene).map(({ move }) => move?.name);
const unfiltered = new Stage<World>({ ...snapshotModel, starts: [] });

/** The test acts only where the agent waits for it. It stops the pipeline, or sends a newer value, at most once. */
function isDrivable({ name }: Move<World>, scene: Scene<World>): boolean {
  if (unfiltered.moves(scene).some((move) => isAutomatic(move.name, scene))) return isAutomatic(name, scene);
  const operated = history(scene).some((earlier) => earlier === 'pause' || earlier === 'replace');
  return name in EXIT_CODES || (!operated && (name === 'pause' || name === 'replace'));
}

const stage = new Stage<World>({
  ...snapshotModel,
  starts: [],
  adjust: (move, _, scene) => isDrivable(move, scene) && move,
  facets: (scene) => [history(scene)],
});

/** Waits to be told its exit code. */
const SCRIPT = `touch /tmp/waiting; until [ -s /tmp/code ]; do sleep 0.2; done; code=$(cat /tmp/code); rm /tmp/code; sleep 0.5; cp ${IN} ${OUT}; exit $code`;

async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const list: Item[] = [];
  for await (const item of items) list.push(item);
  return list;
}

const withoutRepeats = (states: readonly string[]) =>
  states.filter((state, index) => state !== states[index - 1]);

async function drive(
  { control }: RunningAgent,
  name: string,
  end: Scene<World>,
  seen: string[],
): Promise<void> {
  const manifest = pipeline(name, [
    fileDrop(),
    shell('work', 'drop', SCRIPT, { retries: 1, ...KINDS[end.start.name] }),
  ]);
  await control.apply({ files: [{ file: `${name}.json`, bytes: Buffer.from(JSON.stringify(manifest)) }] });
  await control.settled({ kind: 'Pipeline', name });

  async function* body() {
    yield Buffer.from(name);
  }
  const push = () => control.push({ to: { pipeline: name, task: 'drop', output: 'out' }, bytes: body() });
  /** Runs a command in the container that waits, once there is one. */
  const inWaiting = (command: string) =>
    until(
      async () => {
        const id = await docker('ps', '--quiet', '--filter', `label=troupe.pipeline=${name}`);
        return id && docker('exec', id, 'sh', '-c', `[ -e /tmp/waiting ] && ${command}`).then(() => true);
      },
      { what: `a run of ${name}`, timeoutMs: 120_000, intervalMs: 500 },
    );

  const path = pathTo(end).slice(1);
  let stopped = false;
  for (const [index, scene] of path.entries()) {
    const move = scene.move?.name as string;
    if (move === 'cut') await push();
    else if (move === 'start' && stopped) await control.start({ name });
    else if (move === 'pause') await inWaiting('true').then(() => control.stop({ name }));
    else if (move === 'replace') await inWaiting('true').then(push);
    else if (move in EXIT_CODES) await inWaiting(`rm /tmp/waiting && echo ${EXIT_CODES[move]} >/tmp/code`);
    stopped = move === 'pause' || (stopped && move !== 'start');

    const planned = withoutRepeats(path.slice(0, index + 1).map(({ snapshot }) => stateOf(snapshot)));
    await until(() => withoutRepeats(seen).length >= planned.length, {
      what: `${name}:\n${storyOf(scene)}`,
      timeoutMs: 120_000,
    });
    assert.equal(
      withoutRepeats(seen).slice(0, planned.length),
      planned,
      `The agent left the path:\n${storyOf(scene)}`,
    );
  }

  const values = await all(control.values({ of: { pipeline: name, task: 'work', output: 'out' } }));
  const payloads = await Promise.all(
    values.map(async ({ id }) => String(await buffer(control.read({ id })))),
  );
  const setAside = (await all(control.failed({}))).filter((each) => each.pipeline === name);
  assert.equal(
    { payloads, attempts: setAside.map(({ attempts }) => attempts) },
    {
      payloads: end.snapshot.matches('published') ? [name] : [],
      attempts: end.snapshot.matches('failed') ? [2] : [],
    },
    `NATS does not hold what this path leaves:\n${storyOf(end)}`,
  );
}

test('a real snapshot goes through the states of each path, and NATS holds its outcome', async (context) => {
  const ends = Object.entries(KINDS)
    .flatMap(([kind, fields]) => search(stage, startOf(kind, fields), 2000).scenes)
    .filter(({ snapshot }) => snapshot.status === 'done');
  const paths = mostTelling(ends, PATHS, ({ taken, start, move }) => [
    ...taken,
    `${start.name} ${move?.name}`,
    `${start.name} ${taken.at(-1)?.target?.[0]?.id}`,
  ]);

  const seen = new Map<string, string[]>(paths.map((_, index) => [`path-${index}`, []]));
  const agent = await startAgent({
    stateDir: join(tempDir(context), 'state'),
    nats: (await startNats(context)).url,
    settings: { pipelines: { retryFirstMs: 20, stopGraceMs: 100 } },
    inspect({ type, snapshot }: any) {
      if (type !== '@xstate.snapshot' || snapshot.machine?.id !== 'snapshot' || snapshot.context.number !== 1)
        return;
      seen.get(snapshot.context.plan.pipeline)?.push(stateOf(snapshot));
    },
  });
  context.defer(() => agent.stop({ removeWorkloads: true }));

  await Promise.all(
    [...seen].map(([name, states], index) => drive(agent, name, paths[index] as Scene<World>, states)),
  );
  const taken = new Set(paths.flatMap(pathTo).flatMap((scene) => scene.taken));
  console.log(
    `snapshot on Docker and NATS: ${paths.length} of ${ends.length} paths, ${taken.size} transitions`,
  );
});

test.run();
