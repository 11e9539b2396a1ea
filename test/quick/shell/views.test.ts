import { Writable } from 'node:stream';
import * as assert from 'uvu/assert';
import { lineageView } from '../../../adapters/cli/terminal/lineage-view.ts';
import { statusView } from '../../../adapters/cli/terminal/status-view.ts';
import { createLog } from '../../../adapters/log/index.ts';
import { printable } from '../../../adapters/shared/terminal.ts';
import { suite } from '../../support/suite.ts';

const test = suite('what people read');
const crash = {
  time: 'T',
  type: 'application.crashed',
  level: 'warn' as const,
  message: 'code 1',
  application: 'web',
  logTail: ['\x1b[2Jbye'],
};
const value = (id, inputs = {}): any => ({
  id,
  inputs,
  pipeline: 'p',
  task: 't',
  output: 'o',
  size: 1,
  createdAt: 'T',
});

function logged(isTTY) {
  let text = '';
  const write = (chunk, _, done) => {
    text += chunk;
    done();
  };
  const log = createLog({ stream: Object.assign(new Writable({ write }), { isTTY }) });
  log({ ...crash, level: 'debug' });
  log(crash);
  return text;
}

test('the log is JSON off a terminal, and readable on one', () => {
  assert.equal(JSON.parse(logged(false)), crash);
  assert.is(logged(true), 'T WARN  application.crashed web: code 1\n    | \\u001b[2Jbye\n');
});

test('a log that nobody reads takes bounded memory', () => {
  const stream = new Writable({ write() {} });
  const log = createLog({ stream });
  for (let n = 0; n < 200; n++) log({ ...crash, message: 'x'.repeat(100_000) });
  assert.ok(stream.writableLength < 5_000_000);
});

test('whatever a terminal would obey is spelled out, and JSON keeps its meaning', () => {
  const text = 'é\t\r\n\x07\x9b\u202e';
  assert.is(printable(text), 'é\t\\u000d\\n\\u0007\\u009b\\u202e');
  assert.is(JSON.parse(printable(JSON.stringify(text))), text);
  const view = statusView({ applications: [], pipelines: [], errors: [{ file: 'a\nb', message: '\x1b' }] });
  assert.is(view, 'FILE  ERROR\na\\nb  \\u001b');
});

test('the status counts replaced values if there are any, and a lineage shows names and keys harmlessly', () => {
  const task = { name: 't', backlog: 0, executing: 0, published: 1, failed: 0, reason: '' };
  const view = (more) =>
    statusView({ applications: [], errors: [], pipelines: [{ name: 'p', tasks: [{ ...task, ...more }] }] });
  assert.match(view({ replaced: 4 }), /FAILED {2}REPLACED {2}REASON\n.* 0 +4$/);
  assert.not.match(view({}), 'REPLACED');
  const [line] = lineageView({ ...value('a'), name: 'x\x1b', keys: { s: 'A', t: 'b c=d\n' } }, [], false);
  assert.is(line, 'a  p/t/o  1 bytes  x\\u001b  s=A t="b c=d\\n"');
});

test('a lineage shows a shared ancestor once, and one that is no longer kept', () => {
  const lines = lineageView(
    value('d', { x: ['b'], y: ['c'] }),
    [value('b', { in: ['a'] }), value('c', { in: ['a', 'z'] }), value('a')],
    false,
  );
  assert.equal(
    [...lines].filter((line) => !line.includes('stored')),
    [
      'd  p/t/o  1 bytes',
      '├─ x: b  p/t/o  1 bytes',
      '│  └─ in: a  p/t/o  1 bytes',
      '└─ y: c  p/t/o  1 bytes',
      '   ├─ in: a  (shown above)',
      '   └─ in: z  (no longer kept)',
    ],
  );
});

test.run();
