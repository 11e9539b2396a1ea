import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { troupe } from '../../support/agent.ts';
import { docker } from '../../support/rig.ts';
import { filesIn } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('run --once on Docker', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

const MANIFEST = `
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: lab }
spec:
  tasks:
    - { name: r1, type: FolderWatch, options: { path: in, pattern: "{sample}_R1", settle: 50ms } }
    - { name: r2, type: FolderWatch, options: { path: in, pattern: "{sample}_R2", settle: 50ms } }
    - name: pair
      inputs: [{ name: a, from: r1 }, { name: b, from: r2 }]
      join: { by: sample }
      warm: true
      outputs: [{ name: out, fileName: "{{.keys.sample}}" }]
      executor:
        image: busybox
        env: [{ name: MARK, fromSecret: mark }]
        files: [{ filepath: /header, from: ./header.json }]
        script: (cat /header "$a" "$b"; printf %s "$MARK") > "$out"
    - { name: save, type: FolderSink, inputs: [{ name: in, from: pair }], options: { path: out } }
`;

test('an unmatched value fails the run, meets its partner in the next, and no container is left', async (context) => {
  const cwd = tempDir(context, {
    'lab.yaml': MANIFEST,
    'header.json': '#',
    'in/A_R1': 'a',
    'in/A_R2': 'A',
    'in/B_R1': 'b',
  });
  async function run() {
    const outcome = await troupe(
      ['run', '--once', '--name', 'once', '--state-dir', 'state', '--secret', 'mark', '.'],
      { cwd, env: { MARK: '!' } },
    );
    assert.equal(await docker('ps', '--all', '--quiet', '--filter', 'label=troupe.agent=once'), '');
    assert.ok(existsSync(join(cwd, 'out')), outcome.stderr);
    return { ...outcome, results: filesIn(join(cwd, 'out')) };
  }
  const first = await run();
  assert.deepEqual([first.code, first.results], [1, { A: '#aA!' }], first.stderr);
  assert.match(first.stderr, /^error: 1 value left over at pair: sample="B" lacks a value on the input b$/m);
  writeFileSync(join(cwd, 'in/B_R2'), 'B');
  const second = await run();
  assert.deepEqual([second.code, second.results], [0, { A: '#aA!', B: '#bB!' }], second.stderr);
});

test.run();
