import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { dropAll, fileDrop, pipeline, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { onTerminal } from '../../support/operation/terminal.ts';

const test = suite('on a terminal', { needs: ['script', 'nats'] });

test.before(async (context) => {
  context.agent = await startPipelineAgent(context, {
    args: ['--runtime', 'process', '--backlog-limit', '1'],
  });
});

test('a secret is stored as typed and corrected, and never shown', async (context) => {
  const { agent } = context;
  const terminal = onTerminal(context, ['secret', 'set', 'typed', '--state-dir', agent.stateDir]);
  await terminal.shows('not shown');
  terminal.type('hünter3\x7f2\r');
  assert.is(await terminal.ended, 0);
  assert.not.match(terminal.screen(), 'ünter');

  const seen = join(tempDir(context), 'seen');
  const args = ['-c', `printf %s "$WORD" > ${seen}; exec sleep 600`];
  const env = [{ name: 'WORD', fromSecret: 'typed' }];
  await agent.apply({ name: 'user', spec: { execs: [{ name: 'user', command: 'sh', args, env }] } });
  assert.is(await until(() => readFileSync(seen, 'utf8')), 'hünter2');
});

test('Ctrl-C at the prompt stores nothing', async (context) => {
  const terminal = onTerminal(context, ['secret', 'set', 'half', '--state-dir', context.agent.stateDir]);
  await terminal.shows('not shown');
  terminal.type('abc\x03');
  assert.is(await terminal.ended, 1);
  assert.not.ok((await context.agent.control.secrets({})).some(({ name }) => name === 'half'));
});

for (const [size, bytes, progress] of [
  ['small', 4096, '0 of 1 stored, waiting: data.bin'],
  ['large', 65_536, 'of 64.0 KiB'],
] as const) {
  test(`a ${size} push that has to wait shows its progress, and wipes it before the id`, async (context) => {
    const { agent } = context;
    await agent.apply(pipeline(size, [fileDrop(), shell('copy', 'drop', ': > {{.outputs.out.path}}')]));
    await agent.control.stop({ name: size });
    await dropAll(agent, `${size}/drop`, ['fills the link']);
    const file = join(tempDir(context, { 'data.bin': 'x'.repeat(bytes) }), 'data.bin');
    const terminal = onTerminal(context, ['push', `${size}/drop/out`, file, '--state-dir', agent.stateDir]);
    await terminal.shows(progress);
    await agent.control.start({ name: size });
    assert.is(await terminal.ended, 0);
    assert.match(terminal.screen().split('\r\x1b[K').at(-1) ?? '', /^\w+-i2\r\n$/);
  });
}

test("the agent's warnings are coloured, unless NO_COLOR is set", async (context) => {
  const manifests = tempDir(context, { 'bad.yaml': 'name: [' });
  for (const NO_COLOR of [undefined, '1']) {
    const args = ['run', manifests, '--state-dir', tempDir(context), '--listen', '127.0.0.1:0'];
    const terminal = onTerminal(context, args, { NO_COLOR });
    await terminal.shows('bad.yaml');
    await terminal.shows('agent.started');
    terminal.type('\x03');
    assert.is(await terminal.ended, 0);
    assert.is(terminal.screen().includes('\x1b['), !NO_COLOR);
  }
});

test.run();
