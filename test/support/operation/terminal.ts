import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';

export const MAIN = fileURLToPath(new URL('../../../dist/main.js', import.meta.url));

export const shellLine = (words: string[]) =>
  words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');

/** Runs the built command on a terminal of its own, which `script` provides. */
export function onTerminal(scope: Scope, args: string[], env = {}) {
  const line = `exec ${shellLine([process.execPath, MAIN, ...args])}`;
  const child = spawn('script', ['--quiet', '--return', '--command', line, '/dev/null'], {
    env: {
      ...process.env,
      SHELL: '/bin/sh',
      TERM: 'xterm',
      CI: undefined,
      NO_COLOR: undefined,
      FORCE_COLOR: undefined,
      ...env,
    },
  });
  scope.defer(() => child.kill());
  let screen = '';
  child.stdout.on('data', (chunk) => (screen += chunk));
  scope.onFailure(() => console.error(JSON.stringify(screen)));
  return {
    screen: () => screen,
    shows: (text: string) => until(() => screen.includes(text), { what: text, timeoutMs: 50_000 }),
    type: (keys: string) => child.stdin.write(keys),
    ended: once(child, 'close').then(([code]) => code),
  };
}
