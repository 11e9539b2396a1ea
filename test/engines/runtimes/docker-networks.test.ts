import { once } from 'node:events';
import { createServer } from 'node:net';
import * as assert from 'uvu/assert';
import { freeSubnet } from '../../../adapters/runtimes/docker/networks/subnets.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { Bench, onBench, rejection } from '../../contracts/runtime.ts';
import { CREATE } from '../../support/docker-proxy.ts';
import { docker, runProgram } from '../../support/rig.ts';
import { dockerSubject, inspected, proxiedBench } from '../../support/runtimes/docker-subject.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const subnets = suite('subnets');

subnets('the first subnet that overlaps nothing is chosen, whatever leads to everywhere', () => {
  const pools = ['10.213.0.0/24', '192.168.200.0/24'];
  assert.is(freeSubnet(pools, 26, ['0.0.0.0/0', '0.0.0.0/1', 'fe80::1/64']), '10.213.0.0/26');
  assert.is(freeSubnet(pools, 26, ['10.213.0.9/29', '10.213.0.127/32']), '10.213.0.128/26');
  assert.is(freeSubnet(pools, 29, ['10.0.0.0/8', '192.168.200.1/26']), '192.168.200.64/29');
  assert.is(freeSubnet(pools, 26, ['10.0.0.0/8', '192.168.0.0/16']), undefined);
});

subnets.run();

const test = suite('docker runtime networks', { needs: ['docker', 'ip'], timeoutMs: 120_000 });
const promise = onBench(test, dockerSubject);

function on(bench: Bench, name: string, ...aliases: string[]) {
  return {
    network: { kind: 'named', name: `${bench.agent}-${name}`, labels: bench.labels, aliases },
  } as const;
}

async function networksOf(bench: Bench): Promise<string[]> {
  const names = await docker('network', 'ls', '--format', '{{.Name}}', '--filter', `name=${bench.agent}`);
  return names.split('\n').filter(Boolean).sort();
}

const subnetOf = async (network: string) => (await inspected(network)).IPAM.Config[0].Subnet;

function serviceOf(bench: Bench, name = 'web') {
  const selector = { ...bench.labels, 'troupe.task': name };
  return {
    name,
    hostname: `${name}.default.svc`,
    labels: bench.labels,
    selector,
    ports: [{ port: 8080, targetPort: 80 }],
  };
}

const forever = new AbortController().signal;

promise('members of a network find each other by alias, and others do not', async (bench) => {
  const { id } = await bench.start(dockerSubject.server(80, 'sibling'), on(bench, 'a', 'db', 'postgres'));
  await until(async () => !(await bench.runtime.probe(id, { kind: 'tcp', port: 80 }, 30_000)));
  const script = 'wget -qO- http://db/; wget -qO- http://postgres/';
  assert.equal(await bench.output(script, on(bench, 'a')), ['sibling', 'sibling']);
  assert.not.match((await bench.output('timeout 1 wget -qO- http://db/', on(bench, 'b'))).join(), 'sibling');
});

promise('two agents making networks at once each get a small subnet of their own', async (bench, context) => {
  const benches = [bench, await Bench.of(context, dockerSubject)];
  await Promise.all(
    benches.flatMap((each) =>
      ['a', 'a', 'b', 'b', 'c', 'd'].map((name) => each.runtime.create(each.spec(['true'], on(each, name)))),
    ),
  );
  const networks = (await Promise.all(benches.map(networksOf))).flat();
  const taken = new Set(await Promise.all(networks.map(subnetOf)));
  assert.equal([networks.length, taken.size], [8, 8]);
  for (const subnet of taken) assert.match(subnet, /^10\.213\.\d+\.\d+\/26$/);
});

test("a subnet avoids the host's routes and others' networks, and running out is said", async (context) => {
  const { bench } = await proxiedBench(context, { subnetPools: ['198.18.64.0/24'] });
  await runProgram('ip', ['route', 'add', 'blackhole', '198.18.64.0/25']);
  context.defer(() => runProgram('ip', ['route', 'del', '198.18.64.0/25']));
  await docker('network', 'create', '--subnet', '198.18.64.144/28', `${bench.agent}-theirs`);
  const create = (name: string) => bench.runtime.create(bench.spec(['true'], on(bench, name)));
  await create('a');
  assert.is(await subnetOf(`${bench.agent}-a`), '198.18.64.192/26');
  await rejection(create('b'), Refused, /no subnet is free in 198.18.64.0\/24/);
  await rejection(create('theirs'), Refused, /not ours/);
});

promise(
  'tidy removes our unused networks, but none with a member in any state and none of others',
  async (bench) => {
    await docker('network', 'create', '--label', `troupe.agent=${bench.agent}`, `${bench.agent}-theirs`);
    await bench.runtime.create(bench.spec(['true'], on(bench, 'created')));
    await bench.output(['true'], on(bench, 'exited'));
    await bench.runtime.remove((await bench.runtime.create(bench.spec(['true'], on(bench, 'unused')))).id);
    await bench.runtime.tidy({ 'troupe.agent': 'another' });
    assert.is((await networksOf(bench)).length, 4);
    await bench.runtime.tidy(bench.labels);
    assert.equal(
      await networksOf(bench),
      ['created', 'exited', 'theirs'].map((name) => `${bench.agent}-${name}`),
    );
  },
);

test('a tidy between the making of a network and its first container leaves it', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  let tidying: Promise<void> | undefined;
  proxy.intercept(CREATE, async ({ forward, relay }) => {
    tidying = bench.runtime.tidy(bench.labels);
    // A tidy that does not wait its turn finishes here. One that does is given up on.
    await Promise.race([tidying, once(AbortSignal.timeout(1000), 'abort')]);
    relay(await forward());
  });
  const { id } = await bench.runtime.create(bench.spec(['true'], on(bench, 'a')));
  await tidying;
  await bench.runtime.start(id);
  assert.is((await bench.runtime.wait(id))?.exitCode, 0);
});

test('a client waits for its service, and reaches it from its own network while the engine is away', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const service = serviceOf(bench);
  const spec = bench.spec(['sleep', '600'], { reaches: ['web'], ...on(bench, 'clients') });
  await rejection(bench.runtime.create(spec), Unavailable, /waits for the service web/);
  await bench.runtime.expose(service, forever);
  await bench.runtime.tidy(bench.labels);
  const { id, labels } = await bench.runtime.create(spec);
  assert.equal(labels, spec.labels);
  await bench.runtime.start(id);
  await bench.start(dockerSubject.server(80, 'served'), { labels: service.selector });
  const fetched = () => docker('exec', id, ...dockerSubject.client('http://web.default.svc:8080/'));
  assert.is(await until(fetched), 'served');
  await proxy.stop();
  assert.is(await fetched(), 'served');
});

promise(
  'two agents may each have a service of one name, which goes when nothing needs it',
  async (bench, context) => {
    const other = await Bench.of(context, dockerSubject);
    const exposing = new AbortController();
    await bench.runtime.expose(serviceOf(bench, bench.agent), exposing.signal);
    await other.runtime.expose(serviceOf(other, bench.agent), forever);
    assert.is((await networksOf(bench)).length, 2);
    exposing.abort();
    await bench.runtime.tidy(bench.labels);
    assert.is((await networksOf(bench)).length, 1);
  },
);

promise('a service whose port is taken on the whole machine is refused', async (bench, context) => {
  const program = createServer().listen(8080, '0.0.0.0');
  context.defer(() => program.close());
  await once(program, 'listening');
  await rejection(
    bench.runtime.expose(serviceOf(bench), forever),
    Refused,
    /cannot serve web: port 8080 is taken/,
  );
});

test.run();
