import { setTimeout as sleep } from 'node:timers/promises';
import type { EndedRun, Explanation, LogQuery } from '../../../actors/ports/control.ts';
import { fleetTroubles } from '../../../actors/ports/fleet-troubles.ts';
import { NotFound } from '../../../machines/kit/errors.ts';
import { describeEvent, printable } from '../../shared/terminal.ts';
import { pastTime, wholeNumber } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import {
  type DeviceFlags,
  type FleetFlags,
  usingDevice,
  usingFleet,
  withDeviceFlags,
  withFleetFlags,
} from '../fleet.ts';
import { fleetView } from '../terminal/fleet-view.ts';
import { print, printJson, readerGone, write } from '../terminal/output.ts';
import { statusView } from '../terminal/status-view.ts';

const WATCH_EVERY_MS = 500;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

function explanationView({ name, state, reason, advice, logTail = [] }: Explanation): string {
  const lines = [
    `${name}: ${state}`,
    reason && `  ${reason}`,
    ...logTail.map((line) => `    | ${line}`),
    advice && `  ${advice}`,
  ];
  return lines.flatMap((line) => (line ? printable(line) : [])).join('\n');
}

type StatusFlags = JsonFlag & { readonly watch?: boolean };

async function showStatus<T>(
  read: () => Promise<T>,
  viewOf: (status: T) => string,
  { json, watch }: StatusFlags,
): Promise<void> {
  let shown: string | undefined;
  while (!readerGone.aborted) {
    const status = await read();
    const view = json ? JSON.stringify(status) : viewOf(status);
    if (view !== shown) {
      if (watch && !json && process.stdout.isTTY) await write(CLEAR_SCREEN);
      else if (shown && !json) await print();
      await print(view);
    }
    if (!watch) return;
    shown = view;
    await sleep(WATCH_EVERY_MS);
  }
}

function headingOf(source: string, { version, exitCode, keptAt }: EndedRun): string {
  const end = exitCode === undefined ? 'was stopped' : `exited with code ${exitCode}`;
  return `==> ${source}, version ${version}, ${end}; kept at ${keptAt} <==`;
}

async function explain(cli: Cli, name: string, flags: DeviceFlags): Promise<Explanation[]> {
  const { fleet, device } = flags;
  if (fleet === undefined || device !== undefined)
    return usingDevice(cli, flags, (control) => control.why({ name }));
  const status = await usingFleet(cli, fleet, flags, (control) => control.fleetStatus({ fleet }));
  const troubles = fleetTroubles(status).filter(
    (each) => each.application === name || each.device === name || each.state === 'held',
  );
  if (troubles.length > 0) return troubles;
  if (![...status.declared, ...status.devices].some((each) => each.name === name))
    throw new NotFound(`the fleet has no application or device named "${name}"`);
  return [{ name, state: 'well', reason: 'no device that is online reports trouble with it' }];
}

export function addStatusCommands(cli: Cli): void {
  const { command, agent } = cli;
  const status = command('status', 'show applications, pipelines and errors in manifests', [
    'troupe status --watch',
    'troupe status --json',
    'troupe status --fleet shops',
  ])
    .option('--json', 'print one JSON object')
    .option('-w, --watch', 'print it again whenever it changes')
    .action(({ fleet, ...flags }: StatusFlags & FleetFlags) =>
      fleet === undefined
        ? showStatus(() => agent().status({}), statusView, flags)
        : usingFleet(cli, fleet, flags, (control) =>
            showStatus(() => control.fleetStatus({ fleet }), fleetView, flags),
          ),
    );
  withFleetFlags(status);

  const why = command('why', 'say what something waits for or why it failed, and what to do', [
    'troupe why web',
    'troupe why linecount/countLines',
  ])
    .argument('<name>', 'an application, a pipeline or PIPELINE/TASK')
    .option(...JSON_FLAG)
    .action(async (name: string, { json, ...flags }: JsonFlag & DeviceFlags) => {
      for (const each of await explain(cli, name, flags))
        await (json ? printJson(each) : print(explanationView(each)));
    });

  const events = command('events', 'list what has happened, oldest first', [
    'troupe events --follow',
    'troupe events --json web',
  ])
    .argument('[name]', 'only this application or pipeline')
    .option('-f, --follow', 'go on as events happen')
    .option(...JSON_FLAG)
    .action(
      (name: string | undefined, { json, follow, ...flags }: JsonFlag & DeviceFlags & { follow?: boolean }) =>
        usingDevice(cli, flags, async (control) => {
          for await (const event of control.events({ follow }, readerGone))
            if (
              name === undefined ||
              [event.application, event.pipeline, `${event.pipeline}/${event.task}`].includes(name)
            )
              await (json ? printJson(event) : print(describeEvent(event)));
        }),
    );

  const logs = command('logs', 'print what containers wrote', [
    'troupe logs --follow --tail 20 web',
    'troupe logs --previous web',
    'troupe logs linecount/countLines',
  ])
    .argument('<name>', 'an application, APPLICATION/CONTAINER, a pipeline or PIPELINE/TASK')
    .option('-f, --follow', 'go on as lines are written')
    .option('-p, --previous', 'print the last runs that are over, oldest first')
    .option('-n, --tail <lines>', 'begin with only the last lines of each container', wholeNumber(0))
    .option(
      '--since <time>',
      'only lines from this time on: 2030-01-31T08:00:00Z, or an age such as 10m',
      pastTime,
    )
    .option('-t, --timestamps', 'show when each line was written')
    .option(...JSON_FLAG)
    .action(
      (
        name: string,
        { json, follow, previous, tail, since, timestamps, ...flags }: JsonFlag & DeviceFlags & LogQuery,
      ) =>
        usingDevice(cli, flags, async (control) => {
          let shown: string | undefined;
          for await (const entry of control.logs(
            { name, follow, previous, tail, since, timestamps },
            readerGone,
          )) {
            const { source, line, time, run } = entry;
            if (run && run.id !== shown && !json) await print(printable(headingOf(source, run)));
            shown = run?.id;
            await (json
              ? printJson(entry)
              : print(printable(`${source} | ${time ? `${time} ` : ''}${line}`)));
          }
        }),
    );
  withDeviceFlags(why, { orWholeFleet: true });
  for (const each of [events, logs]) withDeviceFlags(each);
}
