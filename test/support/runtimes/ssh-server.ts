import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect } from 'node:net';
import { join } from 'node:path';
import { engine, findProgram, runProgram } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

/**
 * An SSH server in front of the rig's engine. `path` is a folder with an `ssh` that is the real one, but reads
 * settings and known hosts of the test's own. In those, the server is called `device`.
 */
export async function startSshServer(scope: Scope) {
  const { Server } = createRequire(import.meta.url)('ssh2');
  const folder = tempDir(scope);
  const inside = (name: string): string => join(folder, name);
  for (const name of ['own', 'other'])
    await runProgram('ssh-keygen', ['-q', '-t', 'ecdsa', '-N', '', '-f', inside(name)]);
  const commands: string[] = [];
  const server = new Server({ hostKeys: [readFileSync(inside('own'))] }, (client) => {
    client.on('error', () => {}).on('authentication', (attempt) => attempt.accept());
    client.on('session', (accept) =>
      accept().on('exec', (run, _, { command }) => {
        commands.push(command);
        const [channel, onward] = [run(), connect(engine.socketPath).on('error', () => {})];
        channel.pipe(onward).pipe(channel, { end: false });
        onward.on('close', () => (channel.exit(0), channel.end()));
      }),
    );
  }).listen(0, '127.0.0.1');
  scope.defer(() => void server.close());
  await once(server, 'listening');

  const settings = [
    'Host device',
    'HostName 127.0.0.1',
    `Port ${server.address().port}`,
    'HostKeyAlias device',
  ];
  const own = [`UserKnownHostsFile ${inside('known')}`, 'IdentityFile none', 'IdentityAgent none'];
  writeFileSync(inside('config'), [...settings, ...own].join('\n'));
  writeFileSync(inside('ssh'), `#!/bin/sh\nexec ${findProgram('ssh')} -F ${inside('config')} "$@"\n`, {
    mode: 0o755,
  });
  const know = (key: 'own' | 'other'): void =>
    writeFileSync(inside('known'), `device ${readFileSync(inside(`${key}.pub`), 'utf8')}`);
  return { path: folder, commands, know };
}
