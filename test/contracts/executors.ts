/** What an executor's fields mean on every runtime, cold and warm. */
import * as assert from 'uvu/assert';
import type { TestAgent } from '../support/agent.ts';
import { finalResults } from '../support/pipelines.ts';
import type { Suite } from '../support/suite.ts';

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
}
