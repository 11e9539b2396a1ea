import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { finalResults } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { MAIN, shellLine } from '../../support/operation/terminal.ts';

const starter = suite('troupe init', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

for (const runtime of ['docker', 'process']) {
  starter(`writes a service and a pipeline that work with --runtime ${runtime}`, async (context) => {
    const folder = join(tempDir(context), 'mes données');
    const { code, stdout } = await troupe(['init', folder, '--runtime', runtime]);
    assert.is(code, 0);
    assert.match(stdout, `'${folder}'`);
    assert.ok(
      existsSync(join(folder, /\$schema=(.*)/.exec(readFileSync(join(folder, 'web.yaml'), 'utf8'))![1])),
    );

    const agent = await startTestAgent(context, { args: [folder, '--runtime', runtime] });
    await agent.untilStatus(({ applications }) => applications[0]?.state === 'running', {
      timeoutMs: 90_000,
    });
    assert.is(await (await fetch('http://127.0.0.1:8080')).text(), 'Hello from Troupe\n');
    await agent.run(['push', 'words/upload/file', '-'], { input: 'one two three\n' });
    assert.equal(await finalResults(agent, 'words/count/total'), ['3\n']);
    assert.equal((await agent.status()).errors, []);
  });
}

starter('writes over nothing', async (context) => {
  const folder = tempDir(context, { 'words.yaml': 'mine' });
  const { code, stderr } = await troupe(['init', folder]);
  assert.equal([code, existsSync(join(folder, 'web.yaml'))], [1, false]);
  assert.match(stderr, 'words.yaml exists');
});

starter.run();

const unit = suite('troupe systemd', { needs: ['systemd-analyze'] });

unit('prints a unit that systemd accepts, and that keeps awkward words whole', async (context) => {
  const cwd = tempDir(context);
  const args = ['systemd', '--state-dir', 'my state', '--', '--label', 'A=50% of $B "c"', 'manifests'];
  const { stdout } = await troupe([...args, '--nats-token', 'hunter2'], { cwd });
  assert.match(stdout, ` run --state-dir "${cwd}/my state" --label "A=50%% of $$B \\"c\\"" manifests\n`);
  for (const line of ['KillMode=process', `WorkingDirectory=${cwd}`]) assert.match(stdout, `\n${line}\n`);
  writeFileSync(join(cwd, 'troupe.service'), stdout);
  const verdict = spawnSync('systemd-analyze', ['verify', join(cwd, 'troupe.service')], { encoding: 'utf8' });
  // It advises against the account "nobody", if that is who runs this.
  const remarks = verdict.stderr.match(/.*troupe\.service(?!.*Special user nobody).*/g);
  assert.equal([verdict.status, remarks], [0, null]);
});

unit('refuses flags that would fail or do harm at each start, and passwords', async () => {
  const cases = [
    [['--runtme', 'process'], '--runtme'],
    [['--runtime', 'lxc'], 'lxc'],
    [['--rm'], 'remove every workload'],
    [['nats://me:hunter2@host'], 'leave the password out'],
    [['--source', 'https://me:hunter2@host'], 'leave the password out'],
    [['--source', 'https://host/?key=hunter2'], 'leave the password out'],
  ] as const;
  for (const [flags, reason] of cases) {
    const { code, stdout, stderr } = await troupe(['systemd', '--', ...flags]);
    assert.equal([code, stdout], [2, '']);
    assert.match(stderr, reason);
  }
});

unit.run();

const completion = suite('completion', { needs: ['bash', 'zsh', 'fish'] });

/** How each shell is made to print its offers for a line. zsh completes only in its editor, so two built-ins are stood in for. */
const SHELLS = {
  bash: (words) =>
    `source <(troupe completion bash); COMP_WORDS=(${shellLine(words)}); COMP_CWORD=${words.length - 1}; _troupe; printf '%s\\n' "\${COMPREPLY[@]}"`,
  zsh: (words) =>
    `compdef() { :; }; compadd() { print -l \${(P)2}; }; source <(troupe completion zsh); words=(${shellLine(words)}); CURRENT=$#words; _troupe`,
  fish: (words) => `troupe completion fish | source; complete -C '${words.join(' ')}'`,
};

completion.before((context) => {
  const bin = tempDir(context);
  writeFileSync(join(bin, 'troupe'), `#!/bin/sh\nexec ${shellLine([process.execPath, MAIN])} "$@"`, {
    mode: 0o755,
  });
  context.env = { ...process.env, HOME: bin, PATH: bin + delimiter + process.env.PATH };
});

for (const [shell, script] of Object.entries(SHELLS)) {
  completion(`${shell} offers commands`, ({ env }) => {
    const offers = execFileSync(shell, ['-c', script(['troupe', 'secret', ''])], { env, encoding: 'utf8' });
    assert.equal(offers.trim().split('\n').sort(), ['help', 'list', 'remove', 'set']);
  });
}

completion(
  "offers flags, choices and the agent's names, and nothing where a file belongs",
  async (context) => {
    const offers = async (...words) => (await troupe(['complete', '--', ...words])).stdout;
    const agent = await startTestAgent(context);
    await agent.apply({ name: 'web', spec: { execs: [{ name: 'web', command: 'sleep 600' }] } });
    assert.is(await offers('apply', '--dr'), '--dry-run\n--drop-data\n');
    assert.is(await offers('run', '--runtime', 'p'), 'process\n');
    assert.is(await offers('--state-dir', agent.stateDir, 'logs', '-n', '5', 'w'), 'web\n');
    assert.is(await offers('logs', 'w'), '');
    assert.is(await offers('apply', ''), '');
  },
);

completion.run();

const speed = suite('a client command');

speed('loads no library but the one for its flags', async () => {
  const hook = `import { register } from 'node:module'; register('data:text/javascript,' + encodeURIComponent(
    'import { writeSync } from "node:fs"; export const load = (url, context, next) => (writeSync(2, url + " "), next(url, context))'))`;
  const args = ['--import', `data:text/javascript,${encodeURIComponent(hook)}`, MAIN, 'status'];
  const { stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  assert.match(stderr, 'no agent is running');
  assert.equal([...new Set(stderr.match(/(?<=node_modules\/)[^/]+/g))], ['commander']);
});

speed.run();
