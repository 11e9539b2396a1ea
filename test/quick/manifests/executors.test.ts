import * as assert from 'uvu/assert';
import { withoutSecrets } from '../../../adapters/shared/stored-spec.ts';
import { withoutPasswords } from '../../../machines/desired/passwords.ts';
import { onHost } from '../../../machines/pipelines/executors/mounts.ts';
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

test('mounts and variables that cannot work are refused, and those with no effect are warned of', async () => {
  const having = (fields) => one({ script, ...fields });
  await refused(having({ volumes: ['./ref:/ref'] }), /volumes\[0\]: .*has no folder/);
  await refused(having({ files: [{ filepath: '/a', from: '/etc/hostname' }] }), /from: .*has no folder/);
  await refused(having({ files: [{ filepath: '/a' }] }), /exactly one of "from" and "contents"/);
  await refused(having({ files: [{ filepath: '/a', contents: '#!/bin/sh\r\n:' }] }), /Unix line ends/);
  await refused(having({ files: [{ filepath: '/a', contents: 'x'.repeat(600_000) }] }), /512 KiB/);
  await refused(having({ volumes: ['a:/a', 'b:/a/'] }), /mounted twice/);
  await refused(having({ volumes: ['a:/koalja/inputs'] }), /where inputs and outputs are/);
  await refused(
    having({ env: [{ name: 'A', value: 'a', fromSecret: 'a' }] }),
    /both "value" and "fromSecret"/,
  );
  await warned(
    having({
      env: [
        { name: 'A', value: 'a' },
        { name: 'B', value: '$(A)' },
      ],
    }),
    /only Kubernetes replaces/,
  );
  await warned(having({ ports: [{ containerPort: 80, hostPort: 80 }] }), /published only on Kubernetes/);
});

test('a password is not shown, and neither it nor a file is in the spec that NATS keeps', async () => {
  const files = [{ filepath: '/a', contents: 'hush' }];
  const spec = await accepted(one({ script, files, auth: { username: 'u', password: 'hush-password' } }));
  assert.match(JSON.stringify(spec), btoa('hush'));
  assert.not.match(JSON.stringify(withoutPasswords(spec)), 'hush');
  for (const text of ['hush', btoa('hush')]) assert.not.match(JSON.stringify(withoutSecrets(spec)), text);
});

test('on the host a target is replaced only where it begins a path', async () => {
  const { executor } = (await accepted(one({ script, volumes: ['/data/ref:/ref', '/a b:/odd', 'n:/n'] })))
    .tasks[1];
  const place = onHost(executor, { rootPath: '/root', volumesPath: '/volumes' });
  assert.is(place('cat /ref/a "/ref" A=/n:/odd'), 'cat /data/ref/a "/data/ref" A=/volumes/n:/root/odd');
  const others = '/reference /ref.txt a/ref ./ref $out/ref "$out"/ref ${out}/ref http://ref {{.x}}/ref';
  assert.is(place(others), others);
});

test.run();
