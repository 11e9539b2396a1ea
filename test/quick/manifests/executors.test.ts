import * as assert from 'uvu/assert';
import { manifest, step } from '../../contracts/executors.ts';
import { accepted, refused, warned } from '../../support/manifests/read.ts';
import { suite } from '../../support/suite.ts';

const test = suite("an executor's fields");
const one = (executor, fields = {}) => manifest('p', step('t', executor, fields));
const input = (name) => ({ inputs: [{ name, from: 'drop' }] });
const output = (fields) => ({ outputs: [{ name: 'out', ...fields }] });
const script = 'cat "$in" > "$out"';

test('a script is refused where it could not mean what it says', async () => {
  await refused(one({ script, args: ['a'] }), /script: takes the place of "args"/);
  await refused(one({ script: ' \n' }), /script: is empty/);
  await refused(one({ script: 'x'.repeat(100_001) }), /longer than 100,000 bytes/);
  await refused(one({ script: 'cat {{ .inputs.in.path }}' }), /is no template.*"\$NAME"/);
  await refused(one({ script: '#!/usr/bin/env python3\nprint(1)' }), /not by "\/usr\/bin\/env python3"/);
  await refused(one({ script }, input('my-in')), /inputs\[0\].name: .*name it "my_in"/);
  await refused(one({ script }, input('out')), /outputs\[0\].name: .*is an input too/);
  for (const name of ['name', 'key_a', 'PATH', 'IFS'])
    await refused(one({ script }, input(name)), /is a variable/);
  await refused(one({ script, env: [{ name: 'in', value: 'x' }] }), /is set by "env" too/);
});

test("other programs' braces and a shell's #! are a script's own", async () => {
  for (const text of [
    '#!/bin/bash -eu\n:',
    '#!/usr/bin/env bash\n:',
    "docker ps --format '{{.Names}}'",
    '# {{.name}}\n:',
  ])
    assert.is((await accepted(one({ script: text }))).tasks[1].executor.script, text);
});

test("a TaskExecutor's script is held to the tasks that use it", async () => {
  const spec = { type: 'Copy', container: { image: 'busybox', script } };
  const shared = { ...manifest('copy'), apiVersion: 'agents.aljabr.io/v1alpha1', kind: 'TaskExecutor', spec };
  await refused([shared, one({}, { executor: undefined, type: 'Copy', ...input('a-b') })], /name it "a_b"/);
});

test('"each" and "ready: Auto" are refused where files would be lost', async () => {
  await refused(one({ script }, output({ each: '*', fileName: 'a' })), /each: does not go with "fileName"/);
  await refused(
    one({ script: ':' }, output({ each: '*', ready: 'Auto' })),
    /each: does not go with "ready: Auto"/,
  );
  await refused(one({ script }, output({ each: '../*' })), /inside the output's folder/);
  await refused(one({ script }, output({ ready: 'Auto' })), /ready: .*would be lost/);
  await warned(
    one({ command: ['sh', '-c', 'date > {{.outputs.out.path}}'] }, output({ ready: 'Auto' })),
    /would be lost/,
  );
});

test.run();
