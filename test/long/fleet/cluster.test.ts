import * as assert from 'uvu/assert';
import { troupe } from '../../support/agent.ts';
import { fileDrop, finalResults, IN, OUT, pipeline, range, shell } from '../../support/pipelines.ts';
import { startNatsCluster } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { FLEET, signal, startMembers, untilSpread } from '../../support/fleet/fleet.ts';
import { copiesOn, unevenStreams } from '../../support/fleet/replicas.ts';

const test = suite('a fleet on three NATS nodes', { needs: ['nats'], timeoutMs: 240_000 });

test('a killed owner, a frozen one and a killed node lose and repeat nothing', async (context) => {
  const nodes = await startNatsCluster(context);
  const urls = nodes.map(({ url }) => url).join(',');
  const copy = `sleep 0.1; cat ${IN} > ${OUT}`;
  // No outage may cost an attempt.
  const tasks = [
    fileDrop(),
    shell('first', 'drop', copy, { retries: 0 }),
    shell('last', 'first', copy, { retries: 0 }),
  ];
  const [applied, agents] = await Promise.all([
    troupe(['apply', '-', '--fleet', FLEET, '--nats', urls, '--replicas=3'], {
      input: JSON.stringify(pipeline('chain', tasks)),
    }),
    startMembers(context, urls, { args: ['--replicas=3'], settings: { links: { requestMs: 2000 } } }),
  ]);
  assert.is(applied.code, 0, applied.stderr);
  const { first: killed, last: frozen, drop: witness } = await untilSpread(agents, 'chain');

  // Each is too large to ride inside its value.
  const bodies = range(12).map((number) => `${number}`.padEnd(2000, '.'));
  let sent = 0;
  async function send(count: number): Promise<void> {
    for (const body of bodies.slice(sent, sent + count)) {
      const headers = { 'Idempotency-Key': String(++sent) };
      await until(() => witness.drop('chain/drop', body, headers), { timeoutMs: 120_000 });
    }
  }
  const allArrive = async () =>
    assert.equal(
      await until(() => finalResults(witness, 'chain/last/out', 100_000), { timeoutMs: 120_000 }),
      bodies.slice(0, sent),
    );

  await send(4);
  signal(frozen, 'SIGSTOP');
  context.defer(() => signal(frozen, 'SIGCONT'));
  await killed.kill();
  await allArrive();
  signal(frozen, 'SIGCONT');
  await until(() => /"task\.(lost|superseded)"/.test(frozen.log()), { what: 'the old owner to notice' });

  await send(4);
  const { meta_cluster: meta } = await nodes[0].monitor('jsz');
  const leader = nodes[Number(meta.leader.at(-1))];
  await leader.kill();
  await send(4);
  await allArrive();

  await leader.start();
  await until(async () => (await unevenStreams(nodes)).length === 0, { timeoutMs: 60_000, intervalMs: 500 });
  assert.equal((await copiesOn(nodes)).has(`OBJ_troupe_payloads_${FLEET}`), true);
});

test.run();
