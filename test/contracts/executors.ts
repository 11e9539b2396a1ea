/** What an executor's fields mean on every runtime, cold and warm. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import type { TestAgent } from '../support/agent.ts';
import { finalResults, untilTask } from '../support/pipelines.ts';
import type { Suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { until } from '../support/wait.ts';

const PATIENCE_MS = 180_000;
export const ODD = `-n it's "a" $(TOKEN) $$ \`id\`;\n$HOME *.fastq.gz`;

export function step(name: string, executor: object, fields: object = {}) {
  const ports = { inputs: [{ name: 'in', from: 'drop' }], outputs: [{ name: 'out' }] };
  return { name, ...ports, retries: 0, executor: { image: 'busybox', ...executor }, ...fields };
}

export function manifest(name: string, ...tasks: object[]) {
  const spec = { tasks: [{ name: 'drop', type: 'FileDrop' }, ...tasks] };
  return { apiVersion: 'koalja.aljabr.io/v1alpha1', kind: 'Pipeline', metadata: { name }, spec };
}

export function bothWays(executor: object, fields: object = {}) {
  return [step('cold', executor, fields), step('warm', executor, { ...fields, warm: true })];
}

export async function send(agent: TestAgent, pipeline: string, body: string, name?: string, keys = {}) {
  const query = new URLSearchParams(name === undefined ? {} : { name });
  for (const [key, text] of Object.entries<string>(keys)) query.set(`key.${key}`, text);
  return agent.drop(`${pipeline}/drop?${query.toString()}`, body);
}

export const results = (agent: TestAgent, task: string) => finalResults(agent, `${task}/out`, PATIENCE_MS);

export async function failures(agent: TestAgent, path: string): Promise<any[]> {
  await results(agent, path);
  return (await agent.json('failed')).filter(({ pipeline, task }) => `${pipeline}/${task}` === path);
}

export function executorContract(test: Suite, agentOf: () => TestAgent): void {
  test('a script gets its paths, name and keys as written, and its own text is not expanded', async () => {
    const agent = agentOf();
    const script = `printf '%s|' "$name" "$key_k" "\${key_none:-none}" '$(TOKEN) $$' "\${in#*.}" $# > "$out"\ncat "$in" >> "$out"`;
    const env = [{ name: 'TOKEN', value: 'leak' }];
    await agent.apply(
      manifest('odd', ...bothWays({ script: script.replace('in#*', 'in##*upload-*[0-9a-f]'), env })),
    );
    await send(agent, 'odd', 'body', ODD, { k: ODD });
    for (const task of ['cold', 'warm'])
      assert.equal(await results(agent, `odd/${task}`), [`${ODD}|${ODD}|none|$(TOKEN) $$|fastq.gz|0|body`]);
  });

  test('a script stops at a failure within a pipe, and fails for a key that is not there', async () => {
    const agent = agentOf();
    await agent.apply(
      manifest('pipe', ...bothWays({ script: 'echo "$key_k"\nfalse | cat\necho no > "$out"' })),
    );
    await send(agent, 'pipe', 'a', 'a', { k: 'said' });
    await send(agent, 'pipe', 'b', 'b', { other: 'x' });
    for (const task of ['cold', 'warm']) {
      const [piped, keyless] = await failures(agent, `pipe/${task}`);
      assert.equal([piped.reason, piped.logTail], ['exited with code 1', ['said']]);
      assert.match(keyless.reason, 'uses $key_k, but its snapshot has no key k (it has other)');
    }
  });

  test('several values are a folder in their order, and each matching file is a value', async () => {
    const agent = agentOf();
    const script = `cd "$in"; ls > "$out/list.txt"; cat * > "$out/a
b.txt"; : > "$out/skipped.log"; head -c 5000 /dev/zero | tr '\\0' z > "$out/z.txt"`;
    const fields = { batch: { max: 3 }, outputs: [{ name: 'out', each: '*.txt' }] };
    const none = step('none', { script: 'test -d "$out"; test -z "$(ls -A "$out")"' }, fields);
    await agent.apply(manifest('many', ...bothWays({ script }, fields), none));
    await send(agent, 'many', '1', 'z é.csv');
    await send(agent, 'many', '2', '../a.csv');
    await send(agent, 'many', '3');
    for (const task of ['cold', 'warm']) {
      assert.equal(await results(agent, `many/${task}`), [
        '123',
        '000001-z__.csv\n000002-_._a.csv\n000003\n',
        'z'.repeat(5000),
      ]);
      const values = await agent.json('values', `many/${task}/out`);
      assert.equal(
        values.map(({ name }) => name),
        ['a\nb.txt', 'list.txt', 'z.txt'],
      );
    }
    assert.equal([await results(agent, 'many/none'), await failures(agent, 'many/none')], [[], []]);
  });

  test('a link among the files of "each", and a file in an Auto output, fail the run', async () => {
    const agent = agentOf();
    const linking = step(
      'link',
      { script: 'echo a > "$out/a"; ln -s "$in" "$out/b"' },
      { outputs: [{ name: 'out', each: '*' }] },
    );
    const auto = step(
      'auto',
      { command: ['cp', '{{.inputs.in.path}}', '{{.outputs.out.path}}'] },
      { outputs: [{ name: 'out', ready: 'Auto' }] },
    );
    await agent.apply(manifest('lost', linking, auto));
    await send(agent, 'lost', 'x');
    assert.match((await failures(agent, 'lost/link'))[0].reason, '"out/b" is a symbolic link');
    assert.equal(await results(agent, 'lost/link'), []);
    assert.match(
      (await failures(agent, 'lost/auto'))[0].reason,
      /published nothing there.*leave "ready" out/,
    );
  });

  test("$(NAME) is replaced in a command's own text, and never in a name that it prints", async () => {
    const agent = agentOf();
    const command = [
      'sh',
      '-c',
      'printf %s "$1" > "$0"',
      '{{.outputs.out.path}}',
      '$(TOKEN),{{.name}},$(NONE)',
    ];
    await agent.apply(manifest('own', ...bothWays({ command, env: [{ name: 'TOKEN', value: 'mine' }] })));
    await send(agent, 'own', 'x', ODD);
    for (const task of ['cold', 'warm'])
      assert.equal(await results(agent, `own/${task}`), [`mine,${ODD},$(NONE)`]);
  });

  test('a task waits for its secret, gets each new value, and shows it nowhere', async () => {
    const agent = agentOf();
    const env = [
      { name: 'TOKEN', fromSecret: 'token' },
      { name: 'URL', value: 'u:$(TOKEN)@db' },
    ];
    const script = 'echo "said $TOKEN"; test "$name" != bad; printf %s "$URL" > "$out"';
    const command = ['sh', '-c', 'printf %s "$1" > "$0"', '{{.outputs.out.path}}', '$(TOKEN):{{.name}}'];
    await agent.apply(manifest('hush', ...bothWays({ script, env }), step('word', { command, env })));
    await send(agent, 'hush', 'x', '$(TOKEN)');
    for (const task of ['cold', 'warm', 'word'])
      await untilTask(agent, `hush/${task}`, ({ reason }) =>
        reason.includes('the secret "token" is missing'),
      );
    // Waiting takes no run slot.
    await agent.apply(manifest('free', step('t', { script: 'echo ran > "$out"' })));
    await send(agent, 'free', 'x');
    assert.equal(await results(agent, 'free/t'), ['ran\n']);

    await agent.run(['secret', 'set', 'token'], { input: 'first-$$-value' });
    await send(agent, 'hush', 'x', 'bad');
    await results(agent, 'hush/cold');
    await agent.run(['secret', 'set', 'token'], { input: 'second-value' });
    await send(agent, 'hush', 'x', 'c');
    for (const task of ['cold', 'warm']) {
      assert.equal(await results(agent, `hush/${task}`), ['u:first-$$-value@db', 'u:second-value@db']);
      assert.equal(
        (await failures(agent, `hush/${task}`)).map(({ logTail }) => logTail),
        [['said ***']],
      );
      assert.is((await agent.run(['logs', `hush/${task}`])).match(/said \*\*\*/g)?.length, 3);
    }
    assert.is((await results(agent, 'hush/word'))[0], 'first-$$-value:$(TOKEN)');
    const asked = [
      ['logs', 'hush'],
      ['why', 'hush'],
      ['failed', '--json'],
      ['events', '--json'],
      ['values', 'hush/word/out', '--json'],
    ];
    for (const said of [agent.log(), ...(await Promise.all(asked.map((words) => agent.run(words))))])
      assert.not.match(said, /first-\$\$-value|second-value/);
  });

  test('volumes and files start at the manifest, and an edited file is a new version', async (context) => {
    const agent = agentOf();
    const tool = (word: string) => `#!/bin/sh\ncat /ref/header /etc/tool/conf; echo ${word} "$name"\n`;
    const executor = {
      volumes: ['./my ref:/ref:ro', './made:/made', 'kept:/kept'],
      files: [
        { filepath: '/tools/step.sh', from: './step.sh' },
        { filepath: '/etc/tool/conf', contents: 'conf\n' },
      ],
      workingDir: '/tools',
      script: './step.sh > "$out"; echo x > /made/mark; echo x > "/kept/mark"',
    };
    const folder = tempDir(context, {
      'p.json': JSON.stringify(manifest('lab', ...bothWays(executor, { cache: true }))),
      'my ref/header': 'head\n',
      'step.sh': tool('one'),
    });
    await agent.run(['apply', 'p.json'], { cwd: folder });
    await send(agent, 'lab', 'x', 'a');
    await send(agent, 'lab', 'x', 'b');
    await results(agent, 'lab/cold');
    writeFileSync(join(folder, 'step.sh'), tool('two'));
    assert.match(await agent.run(['apply', join(folder, 'p.json')]), 'changed');
    await send(agent, 'lab', 'x', 'a');
    for (const task of ['cold', 'warm']) {
      assert.equal(
        await results(agent, `lab/${task}`),
        ['one a', 'one b', 'two a'].map((end) => `head\nconf\n${end}\n`),
      );
      const versions = (await agent.json('values', `lab/${task}/out`)).map(({ run }) => run.version);
      assert.equal(
        versions.map((version) => version === versions[0]),
        [true, true, false],
      );
    }
    assert.is(readFileSync(join(folder, 'made/mark'), 'utf8'), 'x\n');
  });
}

/** For runtimes with containers. With `siblings`, the application has a network of its own. */
export async function checkUses(agent: TestAgent, name: string, siblings: number): Promise<void> {
  const application = (word: string) => ({
    name: `${name}-app`,
    spec: {
      containers: ['web', 'other'].slice(0, siblings + 1).map((each) => ({
        name: each,
        image: 'busybox',
        args: ['sh', '-c', `mkdir /www; echo ${word} > /www/index.html; exec httpd -f -p 8080 -h /www`],
        healthCheck: { tcp: 8080, interval: '300ms', startPeriod: '60s' },
        stopGracePeriod: '1s',
      })),
    },
  });
  const uses = [`${name}-app`];
  const script = `if [ "$name" = long ]; then
  while timeout 2 wget -qO- http://web:8080/ | grep -q one; do echo holding; sleep 1; done
fi
timeout 3 wget -qO "$out" http://web:8080/`;
  const rest = {
    name: 'rest',
    type: 'REST',
    uses,
    retries: 0,
    inputs: [{ name: 'in', from: 'drop' }],
    options: { url: 'http://web:8080/', method: 'GET' },
  };
  const allSay = async (tasks: string[], words: string) => {
    for (const task of tasks)
      await untilTask(agent, `${name}/${task}`, ({ reason }) => reason.includes(words), PATIENCE_MS);
  };
  await agent.apply(manifest(name, ...bothWays({ script }, { uses }), rest));
  await send(agent, name, 'x', 'short');
  await allSay(['cold', 'warm', 'rest'], `waits for the application ${name}-app, which is not declared`);
  await agent.apply(application('one'), '--wait');
  await results(agent, `${name}/cold`);

  await send(agent, name, 'x', 'long');
  for (const task of ['cold', 'warm'])
    await until(async () => (await agent.run(['logs', `${name}/${task}`])).includes('holding'), {
      timeoutMs: PATIENCE_MS,
      intervalMs: 1000,
    });
  await agent.control.stop({ name: `${name}-app` });
  await allSay(['cold', 'warm'], 'which is not running');
  await agent.apply(application('two'));
  await agent.control.start({ name: `${name}-app` });
  await results(agent, `${name}/cold`);

  // The idle worker neither holds the update up, nor keeps the old address.
  await agent.apply(application('three'), '--wait');
  await send(agent, name, 'x', 'short');
  for (const task of ['cold', 'warm'])
    assert.equal(await results(agent, `${name}/${task}`), ['one\n', 'two\n', 'three\n']);
  assert.equal(await results(agent, `${name}/rest`), ['one\n', 'one\n', 'three\n']);
  await agent.control.delete({ name: `${name}-app` });
}
