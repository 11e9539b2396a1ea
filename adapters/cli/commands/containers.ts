import { randomUUID } from 'node:crypto';
import type { NamedTerminal, RemoteControl } from '../../../actors/ports/agent.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type DeviceFlags, usingDevice, withDeviceFlags } from '../fleet.ts';
import { printList, readerGone, write } from '../terminal/output.ts';
import { sizeText } from '../terminal/progress.ts';

const SAMPLE_MS = 1000;

/** The command's output is passed on as it is: whoever opens a shell has asked for that. */
async function exec(
  agent: RemoteControl,
  name: string,
  command: readonly string[],
  wantsTerminal: boolean,
): Promise<void> {
  const { stdin, stdout, stderr } = process;
  const id = randomUUID();
  const size = (): NamedTerminal => ({ id, rows: stdout.rows || 24, columns: stdout.columns || 80 });
  const isRaw = wantsTerminal && stdin.isTTY;
  if (isRaw) stdin.setRawMode(true);
  if (wantsTerminal) stdout.on('resize', () => void agent.resize(size()).catch(() => {}));
  try {
    for await (const part of agent.exec(
      { name, command, bytes: stdin, terminal: wantsTerminal ? size() : undefined },
      readerGone,
    )) {
      if ('exitCode' in part) process.exitCode = part.exitCode;
      else if (part.stream === 'stdout') await write(Buffer.from(part.base64, 'base64'));
      else stderr.write(Buffer.from(part.base64, 'base64'));
    }
  } finally {
    if (isRaw) stdin.setRawMode(false);
    stdin.destroy();
  }
}

export function addContainerCommands(cli: Cli): void {
  const { command, agent } = cli;
  const running = command('exec', 'run a command in a container, and exit with its code', [
    'troupe exec web -- sh',
    'troupe exec shop/db -- pg_dump shop > shop.sql',
  ])
    .argument('<name>', 'APPLICATION/CONTAINER, or an application with one container')
    .argument('<command...>', 'after --, the program and its arguments')
    .option('-t, --tty', 'give it a terminal (default: if both stdin and stdout are one)')
    .option('-T, --no-tty', 'give it none')
    .action(
      (
        name: string,
        words: string[],
        { tty = process.stdin.isTTY && process.stdout.isTTY, ...flags }: DeviceFlags & { tty?: boolean },
      ) => usingDevice(cli, flags, (control) => exec(control, name, words, tty)),
    );
  withDeviceFlags(running);

  command('stats', 'show what containers use of CPU, memory and networks', [
    'troupe stats',
    'troupe stats --json web',
  ])
    .argument('[name]', 'only this application')
    .option(...JSON_FLAG)
    .action(async (name: string | undefined, flags: JsonFlag) =>
      printList(
        await agent().stats({ name, sampleMs: SAMPLE_MS }),
        {
          NAME: ({ application, container }) => `${application}/${container}`,
          CPU: ({ cpuPercent = 0 }) => `${cpuPercent.toFixed(1)}%`,
          MEMORY: ({ memoryBytes }) => sizeText(memoryBytes),
          LIMIT: ({ memoryLimitBytes }) => sizeText(memoryLimitBytes),
          PROCESSES: ({ processes }) => processes,
          RECEIVED: ({ receivedBytes }) => sizeText(receivedBytes),
          SENT: ({ sentBytes }) => sizeText(sentBytes),
        },
        flags,
      ),
    );
}
