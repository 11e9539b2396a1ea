import { docker, runProgram } from '../support/rig.ts';
import { type Scope, suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { countedBare, inFreshContainers, inWarmContainer, onHost } from './bare/files.ts';
import { CONCURRENCY, countedByPeer, countedByTroupe, indexes } from './line-counts.ts';
import { compare, LONG, sized } from './measure.ts';

function dockerRun(scope: Scope, count: number, concurrency: number) {
  return countedByPeer(scope, count, (from, to) => {
    const waiting = indexes(count).values();
    const volumes = ['--volume', `${from}:/in:ro`, '--volume', `${to}:/out`];
    const lane = async () => {
      for (const file of waiting)
        await docker('run', '--rm', ...volumes, 'busybox', 'sh', '-c', `wc -l < /in/${file} > /out/${file}`);
    };
    return Promise.all(indexes(concurrency).map(lane));
  });
}

function snakemake(scope: Scope, count: number) {
  return countedByPeer(scope, count, (from, to) => {
    const folder = tempDir(scope, {
      Snakefile: `
rule all:
    input: expand("${to}/{file}", file=range(${count}))

rule count:
    input: "${from}/{file}"
    output: "${to}/{file}"
    shell: "wc -l < {input} > {output}"
`,
    });
    // Its default scheduler solves an integer program at every step, which is far slower for jobs this small.
    const flags = ['--quiet', '--scheduler=greedy', `--cores=${CONCURRENCY}`];
    const paths = [`--snakefile=${folder}/Snakefile`, `--directory=${folder}`];
    // With a socket for its stdin, each job's bash would read the user's .bashrc.
    return runProgram('sh', ['-c', 'exec snakemake "$@" </dev/null', 'sh', ...flags, ...paths]);
  });
}

/** Nothing but the commands, one for each core of a small machine. */
function xargs(scope: Scope, count: number) {
  return countedByPeer(scope, count, (from, to) =>
    runProgram('sh', ['-c', `seq 0 ${count - 1} | xargs -P2 -I{} sh -c 'wc -l < ${from}/{} > ${to}/{}'`]),
  );
}

const containers = suite('containers', { needs: ['docker', 'nats'], ...LONG });

containers('docker-warm', async (context) => {
  const troupe = await countedByTroupe(context, sized(2000), 'docker', true);
  const bare = await countedBare(context, sized(2000), inWarmContainer);
  await compare('docker-warm', { troupe, bare, peer: dockerRun(context, sized(16), 2) });
});

containers('docker-fresh', async (context) => {
  const troupe = await countedByTroupe(context, sized(32), 'docker', false);
  const bare = await countedBare(context, sized(32), inFreshContainers);
  await compare('docker-fresh', { troupe, bare, peer: dockerRun(context, sized(32), CONCURRENCY) });
});

containers.run();

const host = suite('host', { needs: ['nats', 'snakemake'], ...LONG });

for (const row of ['process-warm', 'process-fresh'] as const) {
  host(row, async (context) => {
    const troupe = await countedByTroupe(context, sized(1000), 'process', row === 'process-warm');
    const bare = await countedBare(context, sized(1000), onHost);
    await compare(row, { troupe, bare, peer: snakemake(context, sized(1000)) });
  });
}

host.run();

const limit = suite('host', { needs: ['nats'], ...LONG });

limit('process-limit', async (context) => {
  const troupe = await countedByTroupe(context, sized(1000), 'process', false);
  const bare = await countedBare(context, sized(1000), onHost);
  await compare('process-limit', { troupe, bare, peer: xargs(context, sized(1000)) });
});

limit.run();
