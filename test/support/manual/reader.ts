/**
 * Follows a page of docs/learn as its reader would. A `yaml` block after "as `FILE`:" is saved, each line of an `sh`
 * block gets a terminal of its own until the prose says Ctrl-C, and a `console` block must print what it shows.
 */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';
import { until } from '../wait.ts';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

/** These change nothing, so they are asked again until the agent has caught up. */
const LOOKS = /^(troupe (status|why|values|get|history|logs)|curl -s 127|cat|docker ps)/;
const ID = /\b[a-z\d]{10}-[is]?\d+\b/g;
/** What differs from one run to the next. A watched file may have been read before `apply` sends it. */
const VARYING = [
  ID,
  /\b[a-f\d]{12}(?:[a-f\d]{52})?\b/g,
  /\b20\d\d-[\d-]+T[\d:.]+Z(?!")/g,
  /\b(un)?changed\b/g,
];

const steady = (text: string) =>
  VARYING.reduce((rest, pattern) => rest.replace(pattern, '?'), text)
    .replace(/^Still waiting;.*\n/gm, '')
    .replace(/[ \t]+/g, ' ')
    .replace(/ $/gm, '')
    .trim();

/** On a page, `…` stands for any part of a line. */
export function shows(shown: string, printed: string): boolean {
  const pattern = steady(shown)
    .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
    .replaceAll('…', '.*');
  return new RegExp(`^${pattern}$`).test(steady(printed));
}

export interface Terminal {
  readonly child: ChildProcess;
  output: string;
}

/** By command: what the reader is told to wait for after it, or what a machine with no network needs then. */
type Asides = Record<string, (place: { cwd: string; terminals: Terminal[] }) => unknown>;

/** A prefix of npm's in which the package is installed. */
function installed(scope: Scope): NodeJS.ProcessEnv {
  const prefix = tempDir(scope);
  for (const folder of ['bin', 'lib/node_modules']) mkdirSync(join(prefix, folder), { recursive: true });
  symlinkSync(ROOT, join(prefix, 'lib/node_modules/troupe-agent'));
  const launcher = `#!/bin/sh\nexec '${process.execPath}' '${join(ROOT, 'dist/main.js')}' "$@"\n`;
  writeFileSync(join(prefix, 'bin/troupe'), launcher, { mode: 0o755 });
  return {
    ...process.env,
    PATH: `${join(prefix, 'bin')}:${process.env.PATH}`,
    npm_config_prefix: prefix,
    npm_config_update_notifier: 'false',
    TROUPE_STATE_DIR: join(prefix, 'state'),
  };
}

/** Gives the number of commands whose output was compared. */
export async function follow(scope: Scope, page: string, asides: Asides = {}): Promise<number> {
  const env = installed(scope);
  const terminals: Terminal[] = [];
  const realIds = new Map<string, string>();
  let [cwd, compared] = [tempDir(scope), 0];

  function open(command: string): Terminal {
    const line = command
      .replace('docker compose', 'docker-compose-5')
      .replace(ID, (id) => realIds.get(id) ?? id);
    const child = spawn('bash', ['-c', `exec 2>&1; ${line}`], {
      cwd,
      env,
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    const terminal = { child, output: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (terminal.output += text));
    return terminal;
  }

  async function interrupt(): Promise<void> {
    for (const { child } of terminals.splice(0).reverse())
      if (child.kill('SIGINT')) await once(child, 'exit');
  }

  async function type(command: string, shown: string): Promise<true> {
    const terminal = open(command);
    const [code] = await once(terminal.child, 'close');
    if (!shows(shown, terminal.output) || code !== (/^error:/m.test(shown) ? 1 : 0))
      throw new Error(
        `"${command}" exited with ${code} and printed\n${terminal.output}\nin place of\n${shown}`,
      );
    const ids = terminal.output.match(ID) ?? [];
    shown.match(ID)?.forEach((id, index) => realIds.set(id, ids[index]));
    return true;
  }

  scope.defer(interrupt);
  scope.onFailure?.(() => terminals.forEach(({ output }) => console.error(output.slice(-4000))));
  const text = readFileSync(join(ROOT, 'docs/learn', page), 'utf8');
  for (const [, prose, language, body] of text.matchAll(/([^]*?)```(\w+)\n([^]*?)```/g)) {
    if (prose.includes('Ctrl-C')) await interrupt();
    const file = /as `([^`]+)`:\s*$/.exec(prose)?.[1];
    if (file) writeFileSync(join(cwd, file), body);
    for (const command of language === 'sh' ? body.trim().split('\n') : []) {
      const terminal = open(`exec ${command}`);
      terminals.push(terminal);
      await until(() => / running/.test(terminal.output), { what: command, timeoutMs: 60_000 });
      await asides[command]?.({ cwd, terminals });
    }
    for (const step of language === 'console' ? body.split(/^\$ /m).slice(1) : []) {
      const [command, ...lines] = step.split('\n');
      const shown = lines.join('\n');
      if (command.startsWith('cd ')) cwd = join(cwd, command.slice(3));
      else if (LOOKS.test(command))
        await until(() => type(command, shown), { what: page, timeoutMs: 90_000, intervalMs: 500 });
      else await type(command, shown);
      await asides[command]?.({ cwd, terminals });
      compared++;
    }
  }
  return compared;
}
