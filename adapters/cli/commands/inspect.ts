import { createWriteStream, existsSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { Option } from 'commander';
import type { Address } from '../../../actors/ports/runtime.ts';
import { messageOf, NotFound, Refused } from '../../../machines/kit/errors.ts';
import { readManifests, reportProblems } from '../arguments/input.ts';
import { listenAddress, nonEmpty } from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { note, print } from '../terminal/output.ts';
import { onStopSignal } from '../terminal/signals.ts';

export function addInspectCommands({ command, agent, tools, stateFolder }: Cli): void {
  command('inspect', "print the inspector's address, or replay a recording", [
    'troupe inspect',
    'troupe inspect --export crash.jsonl',
    'troupe inspect crash.jsonl',
    'troupe inspect support.tar.gz',
  ])
    .argument('[file]', 'a recording, a support bundle, or the state folder of an agent; needs no agent')
    .option('--export <file>', "save the flight recorder's files as one new file; needs no agent", nonEmpty)
    .addOption(
      new Option('--listen <host:port>', 'where a recording is served')
        .argParser(listenAddress)
        .default(listenAddress('127.0.0.1:0'), 'a free port on 127.0.0.1'),
    )
    .action(async (file: string | undefined, flags: { export?: string; listen: Address }) => {
      if (flags.export !== undefined) {
        const recording = await tools.readRecording(file ?? stateFolder());
        const saved = createWriteStream(flags.export, { flags: 'wx', mode: 0o600 });
        await pipeline(recording, saved).catch((cause: unknown) => {
          throw new Refused(`cannot write ${flags.export}: ${messageOf(cause)}`);
        });
      } else if (file === undefined) await print(await agent().inspector({}));
      else {
        const replay = await tools.serveRecording(file, flags.listen);
        const stopped = new Promise<void>((resolve) => onStopSignal(resolve));
        await print(replay.url);
        note(`Replaying ${file}. Ctrl-C ends it.`);
        await stopped.then(() => replay.close());
      }
    });

  command('chart', 'print a machine or a pipeline as Mermaid; needs no agent', [
    'troupe chart',
    'troupe chart snapshot',
    'troupe chart pipeline.yaml',
  ])
    .argument('[machine|file]', 'a machine, or a manifest with pipelines; without one, list the machines')
    .option('--markdown', 'print every machine as one Markdown page')
    .action(async (subject: string | undefined, { markdown }: { markdown?: boolean }) => {
      const charts = await tools.charts();
      if (markdown) return print(charts.chartsAsMarkdown());
      if (subject === undefined) return print(charts.machineNames().join('\n'));
      const machine = charts.machineAsMermaid(subject);
      if (machine !== undefined) return print(machine);
      if (subject !== '-' && !existsSync(subject))
        throw new NotFound(`"${subject}" is no file and no machine; "troupe chart" lists the machines`);

      const { documents, problems } = await tools.validate(await readManifests([subject], String));
      if (reportProblems(problems)) throw new Refused(`${subject} is not valid`);
      const pipelines = documents.flatMap(({ spec }) => (spec.kind === 'Pipeline' ? [spec] : []));
      if (pipelines.length === 0) throw new Refused(`${subject} holds no pipeline`);
      return print(pipelines.map((spec) => charts.pipelineAsMermaid(spec)).join('\n\n'));
    });
}
