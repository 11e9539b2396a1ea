import { existsSync } from 'node:fs';
import { access, constants, stat, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf } from '../../../machines/kit/errors.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { dockerTrouble } from '../docker.ts';
import { print, printJson, printList } from '../terminal/output.ts';

const GIB = 1024 ** 3;

/** `warn` rules out some uses of Troupe, and `fail` all. */
type Finding = readonly [result: 'ok' | 'warn' | 'fail', detail: string];

function checks({ tools, stateFolder, agent }: Cli): Record<string, () => Promise<Finding>> {
  return {
    node: async () =>
      Number.parseInt(process.versions.node, 10) >= 20
        ? ['ok', process.version]
        : ['fail', `${process.version}; Troupe needs 20 or later`],
    async state() {
      let existing = stateFolder();
      while (!existsSync(existing)) existing = dirname(existing);
      if (!(await stat(existing)).isDirectory()) return ['fail', `${existing} is not a folder`];
      await access(existing, constants.W_OK);
      await tools.checkStateFolder(stateFolder());
      const { bavail, bsize } = await statfs(existing);
      return [
        bavail * bsize < GIB ? 'warn' : 'ok',
        `${stateFolder()}, with ${((bavail * bsize) / GIB).toFixed(1)} GiB free`,
      ];
    },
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
    async docker() {
      const trouble = await dockerTrouble(tools);
      return trouble
        ? ['warn', `${trouble}. Without an engine, only execs and --runtime process work`]
        : ['ok', 'the engine answers'];
    },
    async nats() {
      const { binary, advice } = await tools.chooseNatsServer(stateFolder());
      return binary
        ? ['ok', `${binary.path} (${binary.line})`]
        : ['warn', `${advice}. Docker with the image "nats" serves too, as does --nats URL`];
    },
  };
}

export function addDoctorCommands(cli: Cli): void {
  cli
    .command('doctor', 'check this machine', ['troupe doctor', 'troupe doctor --fix'])
    .option(
      '--fix',
      'first get nats-server, from Debian or Homebrew, if it is missing or too old; needs no root',
    )
    .option(...JSON_FLAG)
    .action(async ({ fix, ...flags }: JsonFlag & { fix?: boolean }) => {
      if (fix) await cli.tools.ensureNatsServer(true);
      const findings = await Promise.all(
        Object.entries(checks(cli)).map(async ([check, run]) => {
          const [result, detail] = await run().catch((error: unknown): Finding => ['fail', messageOf(error)]);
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
