import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { seeded } from '../../chaos/random.ts';
import { troupe } from '../../support/agent.ts';
import { range, startPipelineAgent, taskStatus, untilTask } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the examples of real jobs', { needs: ['docker', 'nats'], timeoutMs: 240_000 });

const example = (name: string) => new URL(`../../../examples/${name}`, import.meta.url);
const linesOf = (name: string) => fs.readFileSync(example(name), 'utf8').trimEnd().split('\n').length;

function copyOf(context, name: string): string {
  const folder = tempDir(context);
  fs.cpSync(example(name), folder, { recursive: true });
  return folder;
}

function put(path: string, text: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, text);
}

/** Each file below a folder, by its path. */
function filesIn(folder: string): Record<string, string> {
  const paths = fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
  const files = paths.filter(
    (path) => !path.includes('.troupe-') && fs.statSync(join(folder, path)).isFile(),
  );
  return Object.fromEntries(files.map((path) => [path, fs.readFileSync(join(folder, path), 'utf8')]));
}

async function valuesOf(agent, pipeline: string, task: string) {
  const values = [];
  for await (const value of agent.control.values({ of: { pipeline, task, output: 'out' } }))
    values.push(value);
  return values;
}

test('a lab: samples are paired, summed up by run, and made again when the script changes', async (context) => {
  assert.ok(linesOf('lab/pipeline.yaml') <= 30);
  const folder = copyOf(context, 'lab');
  const token = 'lims-token-4711';
  const agent = await startPipelineAgent(context, { args: ['pipeline.yaml'], cwd: folder });
  await agent.run(['secret', 'set', 'lims'], { input: token });
  const random = seeded(7);
  const read = () =>
    range(30)
      .map(() => 'ACGT'[Math.floor(4 * random())])
      .join('');
  const sampleOf = (run: string, sample: string) => ({
    run,
    sample,
    mates: [1, 2].map(() => range(20 + Math.floor(20 * random())).map(read)),
  });
  const deliver = (samples) => {
    const files = samples.flatMap(({ run, sample, mates }) =>
      mates.map((reads, mate) => ({ path: `${run}/${sample}_R${mate + 1}.txt`, reads, order: random() })),
    );
    for (const { path, reads } of files.sort((a, b) => a.order - b.order))
      put(join(folder, 'inbox', path), `${reads.join('\n')}\n`);
  };
  function expected(samples, digits: number) {
    const files = {};
    for (const { run, sample, mates } of samples.toSorted((a, b) => (a.sample < b.sample ? -1 : 1))) {
      const hits = mates.flat().filter((each) => /GATTA|CCGG/.test(each)).length;
      const signature = createHash('sha256').update(`${token} ${sample}`).digest('hex').slice(0, digits);
      files[`${run}/${sample}.tsv`] = `${sample}\t${mates.flat().length}\t${hits}\t${signature}\n`;
      files[`${run}/summary.tsv`] = (files[`${run}/summary.tsv`] ?? '') + files[`${run}/${sample}.tsv`];
    }
    return files;
  }
  let later: unknown[] = [];
  const finished = async () => {
    await agent.control.drained({ name: 'lab', flush: true });
    const files = Object.entries(filesIn(join(folder, 'results')));
    const isLater = ([path]) => path.includes('/summary-');
    later = files.filter(isLater).map(([, text]) => text);
    return Object.fromEntries(files.filter((file) => !isLater(file)));
  };
  const summariesOf = (files: object) =>
    Object.fromEntries(Object.entries(files).filter(([path]) => path.endsWith('/summary.tsv')));

  const early = [
    sampleOf('2026-03-01', 'A'),
    sampleOf('2026-03-01', "B's $(id)"),
    sampleOf('2026-03-02', 'A'),
    sampleOf('2026-03-02', 'C'),
  ];
  deliver(early);
  put(join(folder, 'inbox/2026-03-02/D_R2.txt'), 'ACGT\n');
  assert.equal(await finished(), expected(early, 8));
  assert.match(
    await agent.run(['why', 'lab/stats']),
    'run="2026-03-02" sample="D" lacks a value on the input a',
  );
  assert.is((await valuesOf(agent, 'lab', 'stats')).length, 4);
  assert.match(await agent.run(['replay', 'lab/stats', '--stale']), 'no stale result');

  const script = join(folder, 'stats.sh');
  fs.writeFileSync(script, fs.readFileSync(script, 'utf8').replace('-c1-8', '-c1-12'));
  await until(() => agent.log().split('"pipeline.started"').length > 2, { what: 'the edit to be taken up' });
  const late = [sampleOf('2026-03-03', 'E')];
  deliver(late);
  assert.equal(await finished(), { ...expected(early, 8), ...expected(late, 12) });
  assert.match(await agent.run(['replay', 'lab/stats', '--stale']), /^4 snapshots/);
  const remade = { ...expected([...early, ...late], 12), ...summariesOf(expected(early, 8)) };
  assert.equal(await finished(), remade);
  assert.equal(later, Object.values(summariesOf(expected(early, 12))));
  assert.is((await valuesOf(agent, 'lab', 'stats')).length, 9);
  assert.is((await valuesOf(agent, 'lab', 'summary')).length, 5);
  for (const task of ['stats', 'summary'])
    assert.match(await agent.run(['replay', `lab/${task}`, '--stale']), 'no stale result');
  assert.not.match(agent.log() + JSON.stringify(await valuesOf(agent, 'lab', 'stats')), token);

  const straggler = [sampleOf('2026-03-03', 'F')];
  deliver(straggler);
  assert.equal(await finished(), { ...expected(straggler, 12), ...remade });
  assert.is(later.at(-1), expected(straggler, 12)['2026-03-03/summary.tsv']);
});

test('scatter and gather: each file gets its own chunks, through a filter and a failure', async (context) => {
  assert.ok(linesOf('scatter-gather/pipeline.yaml') <= 25);
  const folder = copyOf(context, 'scatter-gather');
  const cents = { EUR: 100, CHF: 107, NOK: 9 };
  const random = seeded(11);
  const expected = {};
  for (const name of ['a', 'b', 'c', 'd']) {
    const rows = range(100_000).map((n) => ({
      id: `${name}${n}`,
      status: (name === 'b' && n > 25_000 && n <= 50_000) || random() < 0.2 ? 'open' : 'paid',
      currency: name === 'c' && n > 60_000 && n < 60_100 ? 'NOK' : random() < 0.5 ? 'EUR' : 'CHF',
      amount: Math.floor(100 * random()),
      note: n % 7 === 0 ? '"two lines, the second like a row:\nx,paid,EUR,1000,""quoted"""' : 'plain',
    }));
    put(
      join(folder, `inbox/${name}.csv`),
      `id,status,currency,amount,note\n${rows.map((row) => `${Object.values(row).join()}\n`).join('')}`,
    );
    const chunks = range(4).map((n) =>
      rows.slice(25_000 * (n - 1), 25_000 * n).filter(({ status }) => status === 'paid'),
    );
    expected[`${name}.csv`] = chunks
      .filter((paid) => paid.length > 0)
      .map(
        (paid) =>
          `${paid[0].id},${paid.length},${paid.reduce((sum, { currency, amount }) => sum + cents[currency] * amount, 0)}\n`,
      )
      .join('');
  }
  const agent = await startPipelineAgent(context, { args: ['pipeline.yaml'], cwd: folder });
  await agent.control.drained({ name: 'orders', flush: true });
  const { 'c.csv': _, ...three } = expected;
  assert.equal(filesIn(join(folder, 'results')), three);
  assert.is(three['b.csv'].split('\n').length - 1, 3);
  assert.match(
    await agent.run(['why', 'orders/merge']),
    /"c.csv" in snapshot \S+ of split has 3 of its 4 parts/,
  );
  assert.equal(
    (await agent.json('failed')).map(({ task, logTail }) => [task, logTail]),
    [['total', ['no rate for NOK']]],
  );

  fs.appendFileSync(join(folder, 'rates/cents.csv'), 'NOK,9\n');
  await agent.run(['retry', '--all']);
  await agent.control.drained({ name: 'orders' });
  assert.equal(filesIn(join(folder, 'results')), expected);
});

test('a task calls an application by name, and waits while that is stopped', async (context) => {
  const agent = await startPipelineAgent(context, { args: [] });
  await agent.run(['secret', 'set', 'prices'], { input: 'open-sesame-42' });
  await agent.apply(fs.readFileSync(example('service-and-task.yaml'), 'utf8'), '--wait');
  await agent.drop('quotes/items', 'tea');
  await untilTask(agent, 'quotes/ask', ({ published }) => published === 1);

  await agent.run(['stop', 'price-list']);
  await agent.drop('quotes/items', 'coffee');
  await untilTask(agent, 'quotes/ask', ({ reason }) => reason.includes('price-list'));
  await agent.run(['start', 'price-list']);
  await agent.control.drained({ name: 'quotes' });
  assert.equal(await agent.results('quotes/ask/price'), ['2.40', '3.10']);
  assert.is((await taskStatus(agent, 'quotes/ask')).failed, 0);
  assert.not.match(agent.log(), /snapshot\.retrying|open-sesame-42/);
});

test('the smallest pipeline serves as a step of CI', async (context) => {
  assert.ok(linesOf('smallest.yaml') <= 12);
  const folder = tempDir(context);
  const once = () =>
    troupe(['run', '--once', '--state-dir', join(folder, 'state'), example('smallest.yaml').pathname], {
      cwd: folder,
    });
  put(join(folder, 'inbox/north.txt'), 'a\nb\n');
  const first = await once();
  assert.is(first.code, 0, first.stderr);
  assert.equal(filesIn(join(folder, 'results')), { 'north.txt': '2\n' });

  put(join(folder, 'inbox/south.txt'), 'a\n');
  put(join(folder, 'inbox/blank.txt'), '\n');
  const second = await once();
  assert.is(second.code, 1);
  assert.match(second.stdout + second.stderr, /lines\/count.*exited with code 1/);
  assert.equal(filesIn(join(folder, 'results')), { 'north.txt': '2\n', 'south.txt': '1\n' });
});

test.run();
