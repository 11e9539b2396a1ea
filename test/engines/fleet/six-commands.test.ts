import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgent } from '../../support/agent.ts';
import { engine, registry } from '../../support/rig.ts';
import { Daemon, runProgram } from '../../support/rig-programs.ts';
import { rigPath } from '../../support/rig-sandbox.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('a fleet from nothing', { needs: ['docker', 'nats'], timeoutMs: 240_000 });

const page = readFileSync(new URL('../../../docs/fleets.md', import.meta.url), 'utf8');
const blockIn = (language: string) => page.split(`\`\`\`${language}\n`)[1].split('```')[0];

/** Compose's names are fixed, so two devices cannot share an engine. */
async function startSecondEngine(context): Promise<string> {
  const host = `unix://${rigPath('second.sock')}`;
  const settings = {
    hosts: [host],
    pidfile: rigPath('second.pid'),
    'data-root': rigPath('second'),
    'exec-root': '/run/second',
    'cgroup-parent': `/${rigPath().split('/').at(-1)}`,
    'exec-opts': ['native.cgroupdriver=cgroupfs'],
    bridge: 'none',
    iptables: false,
    'default-address-pools': [{ base: '198.18.64.0/20', size: 26 }],
  };
  writeFileSync(rigPath('second.json'), JSON.stringify(settings));
  const second = new Daemon({
    program: 'dockerd',
    args: () => ['--config-file', rigPath('second.json')],
    logFile: rigPath('second.log'),
    ready: () => runProgram('docker', ['--host', host, 'version']).then(() => true),
  });
  context.defer(() => second.stop());
  await second.start();
  return host;
}

test("the manual's six commands run a Compose file with a shared secret on two devices", async (context) => {
  const engines = [engine.host, await startSecondEngine(context)];
  const service = `image: ${registry.address}/busybox:1\n    command: sleep 600\n    stop_grace_period: 0s`;
  const cwd = tempDir(context, {
    'compose.yaml': blockIn('yaml')
      .replace(/image: .*/, service)
      .replace(/soak: \w+/, 'soak: 1s'),
    'token.txt': 'open-sesame\n',
  });
  const commands = blockIn('sh')
    .trim()
    .split('\n')
    .map((line) => line.replace(/ *#.*/, '').split(/ +/).slice(1));
  assert.is(commands.length, 6);
  let hub!: TestAgent;
  for (const words of commands) {
    const [args, input] =
      words.at(-2) === '<' ? [words.slice(0, -2), readFileSync(join(cwd, words.at(-1)!))] : [words];
    if (args[1] === 'serve')
      hub = await startTestAgent(context, { command: 'fleet serve', args: args.slice(2), cwd });
    else if (args[0] === 'run')
      await startTestAgent(context, { args: args.slice(1), cwd, env: { DOCKER_HOST: engines.shift() } });
    else await hub.run(args, { cwd, input });
  }

  const exec = (device: string, ...command: string[]) => [
    'exec',
    '--fleet',
    'shops',
    '--device',
    device,
    'till',
    '--',
    ...command,
  ];
  for (const device of ['north', 'south'])
    assert.is(await hub.run(exec(device, 'cat', '/run/secrets/token')), 'open-sesame');
  const input = Buffer.alloc(1_000_000, 'all bytes \u0000 é');
  const copied = await hub.attempt(exec('south', 'sh', '-c', 'cat; echo done >&2; exit 7'), { input });
  assert.equal([copied.code, copied.stderr, copied.bytes.equals(input)], [7, 'done\n', true]);
  const shell = hub.spawn(exec('north', 'sh').toSpliced(1, 0, '--tty'), { input: null });
  shell.child.stdin?.write('stty size\n');
  await until(() => shell.stdout().includes('24 80'));
  shell.child.stdin?.write('exit 3\n');
  assert.is((await shell.ended).code, 3);
});

test.run();
