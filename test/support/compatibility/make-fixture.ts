// Stores a state folder as this version leaves it. Run it once for each release: see docs/formats.md.
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { resolve } from 'node:path';
import { backUp } from '../../../adapters/storage/state/backup.ts';
import { startAgent } from '../../../index.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../pipelines.ts';

const [given] = process.argv.slice(2);
if (!given || existsSync(given)) throw new Error('Name a new file; a stored fixture is never made again');
const target = resolve(given);

// Records and lineage keep host paths, so these must say nothing of the machine.
const stateDir = '/tmp/troupe-fixture';
process.env.PATH = '/usr/bin:/bin';
mkdirSync(stateDir);
process.chdir(stateDir);

const window = { in: { from: 'drop', requiredSequenceLength: 3 } };
const join = `cat {{range .inputs.in}}{{.path}} {{end}} | tr -d . > ${OUT}`;
const fussy = `if grep -q b ${IN}; then echo "no b, please" >&2; exit 3; fi; wc -c < ${IN} > ${OUT}`;
const manifests = [
  pipeline('kept', [fileDrop(), shell('join', window, join), shell('fussy', 'drop', fussy, { retries: 0 })]),
  {
    name: 'greeter',
    spec: {
      execs: [
        {
          name: 'greeter',
          command: 'sh',
          args: ['-c', 'echo "the word is $WORD"; exec sleep 600'],
          env: [{ name: 'WORD', fromSecret: 'word' }],
        },
      ],
    },
  },
];

try {
  const agent = await startAgent({ stateDir, runtime: 'process', name: 'fixture' });
  try {
    const { control } = agent;
    await control.setSecret({ name: 'word', value: Buffer.from('sesame') });
    const files = [{ file: 'fixture.json', bytes: Buffer.from(JSON.stringify(manifests)) }];
    for (const change of (await control.apply({ files })).changes) await control.settled(change);
    // Five values: one whole window, and two thirds of the next. The last is too long to ride in its message.
    for (const body of ['a', 'b', 'c', 'd', `e${'.'.repeat(2000)}`])
      await control.push({
        to: { pipeline: 'kept', task: 'drop', output: 'out' },
        bytes: [Buffer.from(body)],
        key: body[0],
      });
    await control.drained({ name: 'kept' });
    await control.stop({ name: 'greeter' });
    while ((await control.status({})).applications[0]?.state !== 'stopped')
      await new Promise((go) => setTimeout(go, 50));
  } finally {
    await agent.stop();
  }
  await backUp(stateDir, (await open(target, 'wx')).createWriteStream(), async () => undefined);
} finally {
  rmSync(stateDir, { recursive: true });
}
