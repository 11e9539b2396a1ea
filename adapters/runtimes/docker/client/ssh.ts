import { spawn } from 'node:child_process';
import { Agent } from 'node:http';
import { Duplex, PassThrough } from 'node:stream';
import { messageOf } from '../../../../machines/kit/errors.ts';

const COMPLAINT_KEPT = 300;

/** Connects as the Docker client does, through `ssh`, which checks the host's key and reads the user's settings. */
export function sshAgent({ hostname, port, username }: URL): Agent {
  const args = [
    // Nobody is there to answer a question.
    ['-T', '-o', 'BatchMode=yes', '-o', 'ConnectTimeout=30'],
    username ? ['-l', decodeURIComponent(username)] : [],
    port ? ['-p', port] : [],
    ['--', hostname.replace(/^\[|\]$/g, ''), 'docker', 'system', 'dial-stdio'],
  ].flat();
  function createConnection(): Duplex {
    const ssh = spawn('ssh', args);
    const [readable, writable] = [new PassThrough(), new PassThrough()];
    const connection = Duplex.from({ readable, writable });
    let said = '';
    // Its last words say more than a broken pipe does.
    writable.pipe(ssh.stdin).on('error', () => {});
    ssh.stdout.pipe(readable, { end: false });
    ssh.stderr.on('data', (chunk: Buffer) => (said = (said + chunk.toString()).slice(-COMPLAINT_KEPT)));
    ssh.on('error', (error) => connection.destroy(new Error(`cannot run ssh: ${messageOf(error)}`)));
    ssh.on('close', (code) => {
      if (code === 0) readable.end();
      else connection.destroy(new Error(`ssh failed: ${said.trim().replace(/\s+/g, ' ')}`));
    });
    return connection.on('close', () => ssh.kill());
  }
  return Object.assign(new Agent(), { createConnection });
}
