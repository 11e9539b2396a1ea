import { existsSync } from 'node:fs';
import { access, constants, stat, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { NatsOptions } from '../../../actors/ports/agent.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import { natsOptionsOf, withNatsFlags } from '../arguments/nats-flags.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { judgeEngine } from '../doctor/engine.ts';
import {
  judgeCgroups,
  judgeClock,
  judgeFileSystem,
  judgeNode,
  judgeOpenFiles,
  judgeSystem,
  kernelFile,
  type Checked,
} from '../doctor/host.ts';
import { print, printJson, printList } from '../terminal/output.ts';

const GIB = 1024 ** 3;

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

function checks(
  { tools, stateFolder, agent }: Cli,
  nats: NatsOptions,
): Record<string, () => Promise<Checked>> {
  const onLinux = {
    disk: async () => judgeFileSystem((await statfs(nearestExisting(stateFolder()))).type),
    files: async () => judgeOpenFiles(await kernelFile('/proc/self/limits')),
    cgroups: async () =>
      judgeCgroups(await kernelFile('/sys/fs/cgroup/cgroup.controllers'), await kernelFile('/proc/cgroups')),
  } satisfies Record<string, () => Promise<Checked>>;
  return {
    node: async () => judgeNode(process.versions.node),
    system: async () => judgeSystem(process.platform),
    clock: async () => judgeClock(Date.now()),
    async state() {
      const existing = nearestExisting(stateFolder());
      if (!(await stat(existing)).isDirectory()) return ['fail', `${existing} is not a folder`];
      await access(existing, constants.W_OK);
      await tools.checkStateFolder(stateFolder());
      const { bavail, bsize } = await statfs(existing);
      const room = `${stateFolder()}, with ${((bavail * bsize) / GIB).toFixed(1)} GiB free`;
      return bavail * bsize < GIB
        ? ['warn', `${room}. On a low disk uploads are refused and sources pause, so make room`]
        : ['ok', room];
    },
    ...(process.platform === 'linux' && onLinux),
    async agent() {
      const deadline = AbortSignal.timeout(10_000);
      try {
        const { errors } = await agent().status({}, deadline);
        return errors.length === 0
          ? ['ok', 'running']
          : ['warn', 'running, with errors; see "troupe status"'];
      } catch (error) {
        return ['warn', deadline.aborted ? 'it does not answer' : messageOf(error)];
      }
    },
    docker: () => judgeEngine(tools),
    async nats() {
      const { isSound, detail } = await tools.examineNatsServer(stateFolder(), nats);
      return [isSound ? 'ok' : 'warn', detail];
    },
  };
}

export function addDoctorCommands(cli: Cli): void {
  const doctor = cli.command('doctor', 'check this machine', ['troupe doctor', 'troupe doctor --fix']);
  withNatsFlags(doctor, 'check this server instead')
    .option(
      '--fix',
      'first get nats-server, from Debian or Homebrew, if it is missing or too old; needs no root',
    )
    .option(...JSON_FLAG)
    .action(async ({ fix, ...flags }: JsonFlag & NatsOptions & { fix?: boolean }) => {
      if (fix) await cli.tools.ensureNatsServer(true);
      const findings = await Promise.all(
        Object.entries(checks(cli, natsOptionsOf(flags))).map(async ([check, run]) => {
          const [result, detail] = await run().catch((error: unknown): Checked => ['fail', messageOf(error)]);
          return { check, result, detail };
        }),
      );
      await printList(
        findings,
        { CHECK: ({ check }) => check, RESULT: ({ result }) => result, DETAIL: ({ detail }) => detail },
        flags,
      );
      if (findings.some(({ result }) => result === 'fail')) process.exitCode = 1;
    });

  cli
    .command('nats', "print the NATS server's address and credentials, for the nats command", [
      'export $(troupe nats) && nats sub "troupe.out.>"',
    ])
    .option('--json', 'print one JSON object')
    .action(async ({ json }: JsonFlag) => {
      const access = await cli.agent().nats({});
      if (json) return printJson(access);
      for (const [field, value] of Object.entries(access))
        await print(`NATS_${field.toUpperCase()}=${String(value)}`);
    });
}
