import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../support/agent.ts';
import { docker, runProgram } from '../support/rig.ts';
import { suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { healBare } from './bare/healing.ts';
import { compare, elapsedMs, LONG, peerPath, record, ROUNDS } from './measure.ts';
import { sleepers, untilRunning } from './sleepers.ts';

const COMPOSE = peerPath('conda/bin/docker-compose');
const running = async (label: string) =>
  (await docker('ps', '--quiet', '--filter', `label=${label}`)).split('\n').filter(Boolean);

const crashes = suite('crashes', { needs: ['docker'], ...LONG });

// Each container is killed once, since both sides wait longer after a second crash.
crashes('healing', async (context) => {
  const count = 4 * ROUNDS - 1;
  const [ours, theirs, bare] = [0, 1, 2].map(() => sleepers(context, count));
  const agent = await startTestAgent(context);
  await agent.apply(ours.manifest);
  for (const name of theirs.names) {
    const flags = ['--detach', '--restart=always', `--label=peer=${name}`, `--volume=${theirs.volume}`];
    const id = await docker('run', ...flags, 'busybox', 'sh', '-c', theirs.script(name));
    context.defer(() => docker('rm', '--force', id));
  }
  await healBare(context, bare);
  await untilRunning(agent, count);
  await Promise.all([ours, theirs, bare].map((group) => group.started(count)));

  const side = (group: typeof ours, label: string) => async (round: number) => {
    const selector = `${label}=${group.names[round]}`;
    const pid = Number(await docker('inspect', '--format={{.State.Pid}}', ...(await running(selector))));
    assert.ok(pid > 1);
    const ms = await elapsedMs(() => {
      process.kill(pid, 'SIGKILL');
      return group.started(count + round + 1);
    });
    // Lets whatever follows a restart finish before the other side is timed.
    await sleep(300);
    assert.is((await running(selector)).length, 1);
    return ms;
  };
  await compare(
    'healing',
    { troupe: side(ours, 'troupe.application'), peer: side(theirs, 'peer'), bare: side(bare, 'bare') },
    count,
  );
});

crashes.run();

const thirty = suite('thirty', { needs: ['docker', COMPOSE], ...LONG });

thirty('start-networks start-bridge', async (context) => {
  const count = 30;
  const agent = await startTestAgent(context);

  async function troupe(round: number): Promise<number> {
    const group = sleepers(context, count, `round${round}-`);
    const ms = await elapsedMs(() => Promise.all([agent.apply(group.manifest), group.started(count)]));
    await untilRunning(agent, count);
    assert.is((await running('troupe.application')).length, count);
    await agent.control.down({});
    return ms;
  }

  async function compose(ownNetworks: boolean): Promise<number> {
    const { names, script, volume, started } = sleepers(context, count);
    const byName = (make: (name: string) => object) =>
      Object.fromEntries(names.map((name) => [name, make(name)]));
    const services = byName((name) => ({
      image: 'busybox',
      command: ['sh', '-c', script(name)],
      volumes: [volume],
      restart: 'always',
      ...(ownNetworks ? { networks: [name] } : { network_mode: 'bridge' }),
    }));
    const project = { name: 'peer', services, networks: ownNetworks ? byName(() => ({})) : {} };
    const file = `--file=${tempDir(context, { 'compose.yaml': JSON.stringify(project) })}/compose.yaml`;
    const [ms] = await Promise.all([
      elapsedMs(() => started(count)),
      runProgram(COMPOSE, [file, 'up', '--detach']),
    ]);
    assert.is((await running('com.docker.compose.project=peer')).length, count);
    await runProgram(COMPOSE, [file, 'down', '--timeout=0']);
    return ms;
  }

  const [ours, networks, bridge]: number[][] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await troupe(round));
    networks.push(await compose(true));
    bridge.push(await compose(false));
  }
  record({ row: 'start-networks', troupe: ours, peer: networks });
  record({ row: 'start-bridge', troupe: ours, peer: bridge });
});

thirty('start-project', async (context) => {
  const count = 30;
  const agent = await startTestAgent(context);
  const side =
    (up: (file: string) => Promise<unknown>, down: (file: string) => Promise<unknown>) => async () => {
      const { names, script, volume, started } = sleepers(context, count);
      const service = (name: string) => ({
        image: 'busybox',
        command: ['sh', '-c', script(name)],
        volumes: [volume],
        stop_grace_period: '0s',
      });
      const project = {
        name: 'thirty',
        services: Object.fromEntries(names.map((name) => [name, service(name)])),
      };
      const file = `${tempDir(context, { 'compose.yaml': JSON.stringify(project) })}/compose.yaml`;
      const [ms] = await Promise.all([elapsedMs(() => started(count)), up(file)]);
      assert.is((await running('com.docker.compose.project=thirty')).length, count);
      await down(file);
      return ms;
    };
  await compare('start-project', {
    troupe: side(
      (file) => agent.run(['apply', '--wait', file]),
      () => agent.control.down({}),
    ),
    peer: side(
      (file) => runProgram(COMPOSE, [`--file=${file}`, 'up', '--detach']),
      (file) => runProgram(COMPOSE, [`--file=${file}`, 'down']),
    ),
  });
});

thirty.run();
