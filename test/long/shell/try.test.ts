import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { troupe } from '../../support/agent.ts';
import { fileDrop, IN, OUT, pipeline, range, shell } from '../../support/pipelines.ts';
import { filesIn } from '../../support/shell/helpers.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { listen, serve } from '../../support/tasks/servers.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('try', { needs: ['nats'], timeoutMs: 120_000 });

const builtIn = (name: string, type: string, options: object, from?: string) => ({
  name,
  type,
  inputs: from ? [{ name: 'in', from }] : [],
  outputs: [{ name: 'out', ready: 'Auto', options }],
});

async function attempt(scope: Scope, tasks: object[], files: Record<string, string>, ...args: string[]) {
  const cwd = tempDir(scope, { ...files, 'p.json': JSON.stringify(pipeline('p', tasks)) });
  return { cwd, ...(await troupe(['try', '--runtime', 'process', 'p.json', ...args], { cwd })) };
}

test('it touches no source or sink, and prints what the sinks would get', async (context) => {
  const marks = tempDir(context);
  const tasks = [
    builtIn('watch', 'FolderWatch', { path: 'inbox', settle: '1ms' }),
    builtIn('other', 'FolderWatch', { path: 'made' }),
    shell('poll', {}, `touch ${marks}/source; sleep 60`, { launchPolicy: 'Custom' }),
    shell('upper', 'watch', `tr a-z A-Z < ${IN} > ${OUT}`),
    shell('twice', 'upper', `cat ${IN} ${IN} > ${OUT}`),
    {
      name: 'save',
      type: 'FolderSink',
      inputs: [{ name: 'in', from: 'upper' }],
      options: { path: 'outbox' },
    },
    shell('upload', 'twice', `touch ${marks}/sink`, { outputs: [] }),
  ];
  const files = { 'inbox/real': 'real\n', a: 'a\n' };
  const { cwd, code, stdout, stderr } = await attempt(context, tasks, files, '--to', 'watch/out', 'a');
  assert.deepEqual([code, stdout], [0, 'A\nA\nA\n'], stderr);
  assert.deepEqual(fs.readdirSync(cwd).sort(), ['a', 'inbox', 'p.json']);
  assert.deepEqual([fs.readdirSync(join(cwd, 'inbox')), fs.readdirSync(marks)], [['real'], []]);
  assert.match(stderr, /do not run: watch, other, poll, save, upload/);
});

test('without a FileDrop, the files go in at the only source', async (context) => {
  const tasks = [
    builtIn('tick', 'Schedule', { cron: '* * * * * *' }),
    builtIn('split', 'FileSplit', {}, 'tick'),
  ];
  const { code, stdout, stderr } = await attempt(context, tasks, { a: 'a\n' }, 'a');
  assert.deepEqual([code, stdout.trim()], [0, 'a'], stderr);
});

test('it names what is left over, and fails', async (context) => {
  const script = `cat {{range .inputs.in}}{{.path}} {{end}} | wc -c | tr -d ' ' > ${OUT}`;
  const tasks = [
    fileDrop(),
    builtIn('split', 'FileSplit', {}, 'drop'),
    shell('batch', { in: { from: 'split', requiredSequenceLength: 10 } }, script),
  ];
  const lines = range(38).fill(1).join('\n');
  const { code, stdout, stderr } = await attempt(context, tasks, { lines }, 'lines');
  assert.deepEqual([code, stdout], [1, '10\n10\n10\n'], stderr);
  assert.match(stderr, /error: 8 values left over at batch: waits for 2 more values on its input in/);
});

const LAB = `
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: lab }
spec:
  tasks:
    - { name: r1, type: FolderWatch, options: { path: inbox, pattern: "{run}/{sample}_R1.txt" } }
    - { name: r2, type: FolderWatch, options: { path: inbox, pattern: "{run}/{sample}_R2.txt" } }
    - { name: ref, type: FolderWatch, options: { path: reference } }
    - name: pair
      inputs: [{ name: a, from: r1 }, { name: b, from: r2 }, { name: c, from: ref, keep: latest }]
      join: { by: [run, sample] }
      outputs: [{ name: out, fileName: "{{.keys.sample}}.tsv" }]
      executor: { image: busybox, script: 'cat "$c" "$a" "$b" > "$out"' }
    - name: all
      inputs: [{ name: parts, from: pair }]
      group: { by: run, quiet: 1d }
      outputs: [{ name: out, fileName: "{{.keys.run}}-{{.keys.by}}" }]
      executor: { image: busybox, script: 'cat "$parts"/* > "$out"' }
    - { name: save, type: FolderSink, inputs: [{ name: in, from: pair }], options: { path: results, fileName: "{{.keys.run}}/{{.name}}" } }
`;

test("folders go to the watchers that match, and --out gets the results and the sinks' files", async (context) => {
  const reads = {
    'x/inbox/7/A_R1.txt': 'a',
    'x/inbox/7/A_R2.txt': 'A',
    'x/inbox/7/B_R1.txt': 'b',
    'x/inbox/7/B_R2.txt': 'B',
  };
  const cwd = tempDir(context, {
    ...reads,
    'lab.yaml': LAB,
    'x/reference/r': '#',
    'x/inbox/notes': '',
    'y/inbox/8/C_R1.txt': 'c',
  });
  const run = (...args: string[]) =>
    troupe(['try', '--runtime', 'process', '--set', 'by=me', 'lab.yaml', ...args], { cwd });
  const whole = await run('x/inbox', 'x/reference', '--out', 'out');
  assert.equal(whole.code, 0, whole.stderr);
  assert.deepEqual(filesIn(join(cwd, 'out')), {
    'all/7-me': '#aA#bB',
    'save/7/A.tsv': '#aA',
    'save/7/B.tsv': '#bB',
  });

  const unmatched = await run('y/inbox', 'x/reference');
  assert.equal(unmatched.code, 1);
  assert.match(
    unmatched.stderr,
    /1 value left over at pair: run="8" sample="C" lacks a value on the input b/,
  );
  assert.match((await run('x')).stderr, /say where the files go in/);
  assert.match((await run('--to', 'r2', 'y/inbox')).stderr, /no file in y\/inbox matches/);
  assert.match((await run('x/inbox', '--out', 'results')).stderr, /is the folder of save/);
  assert.deepEqual(fs.readdirSync(cwd).sort(), ['lab.yaml', 'out', 'x', 'y']);
});

test('secrets come from the environment or a file, and one that is mistaken for a path is not shown', async (context) => {
  const server = await serve(context, (response) => response.end('taken'));
  const url = `${server.url}/{{secret "api-token"}}/{{secret "other"}}`;
  const manifest = JSON.stringify(
    pipeline('p', [fileDrop(), builtIn('post', 'REST', { url, method: 'POST' }, 'drop')]),
  );
  const cwd = tempDir(context, { 'p.json': manifest, a: 'a', 'other.txt': 'two\n' });
  const run = (other: string) =>
    troupe(['try', '--secret', 'api-token', '--secret', other, 'p.json', 'a'], {
      cwd,
      env: { API_TOKEN: 'one' },
    });
  const { code, stderr } = await run('other=other.txt');
  assert.deepEqual([code, server.seen.map((request) => request.url)], [0, ['/one/two']], stderr);
  const mistaken = await run('other=hunter2');
  assert.deepEqual([mistaken.code, /hunter2/.test(mistaken.stderr)], [1, false]);
});

test('it waits out a short outage, and gives up on a long one', async (context) => {
  const post = (url: string) => [
    fileDrop(),
    { ...builtIn('post', 'REST', { url, method: 'POST' }, 'drop'), retries: 0 },
  ];
  const busy = await serve(context, (response) =>
    busy.seen.length === 1 ? response.writeHead(429, { 'retry-after': 3 }).end() : response.end('taken'),
  );
  const server = net.createServer();
  const down = await listen(context, server);
  await once(server.close(), 'close');
  const [short, long] = await Promise.all(
    [busy, down].map(({ url }) => attempt(context, post(url), { a: 'a' }, 'a')),
  );
  assert.deepEqual([short?.code, short?.stdout, busy.seen.length], [0, 'taken', 2], short?.stderr);
  assert.equal(long?.code, 1);
  assert.match(
    long.stderr,
    /1 snapshot unfinished at post: waits for http:.*ECONNREFUSED.*\n.*add --timeout/,
  );
});

test.run();
