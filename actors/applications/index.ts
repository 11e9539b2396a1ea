import { assign, fromPromise } from 'xstate';
import { applicationMachine } from '../../machines/applications/application/application.machine.ts';
import { containerMachine } from '../../machines/applications/container/container.machine.ts';
import { healthMachine } from '../../machines/applications/container/health.machine.ts';
import { janitorMachine } from '../../machines/applications/janitor.machine.ts';
import {
  type ApplicationSettings,
  defaultApplicationSettings,
} from '../../machines/applications/settings.ts';
import { supervisorMachine } from '../../machines/applications/supervisor.machine.ts';
import { fetchMachine } from '../../machines/applications/version/fetch.machine.ts';
import { watcherMachine } from '../../machines/applications/watcher.machine.ts';
import type { Notice } from '../../machines/kit/events.ts';
import type { Branch } from '../ports/branch.ts';
import { applicationControl } from '../control/applications.ts';
import type { ApplicationControl } from '../ports/control.ts';
import type { ApplicationsDeps } from './deps.ts';
import { type Holds, imageEffects } from './images.ts';
import { createPreviousLogs } from './previous-logs.ts';
import { recordEffects } from './records.ts';
import { tickEffect } from './ticks.ts';
import { createVault } from './vault.ts';
import { workloadEffects } from './workloads.ts';

export type { ApplicationsDeps, ApplicationsRecord } from './deps.ts';
export { type ApplicationSettings, defaultApplicationSettings };

/** The branch's actor is the supervisor. It takes no input, and the `ApplicationChange` and `Loaded` events. */
export function createApplications(
  deps: ApplicationsDeps,
  settings: ApplicationSettings = defaultApplicationSettings,
): Branch<ApplicationControl> {
  const { environment } = deps;
  const vault = createVault(deps);
  const previous = createPreviousLogs(deps, settings, vault);
  const holds: Holds = new Map();
  /** The applications whose next container may take over from Compose. */
  const takeOvers = new Set<string>();
  const { probe, examine, watch, list, ...workloads } = workloadEffects(
    deps,
    settings,
    vault,
    previous,
    takeOvers,
  );
  const { sweep, ...images } = imageEffects(deps, vault, holds);
  const { recall, ...records } = recordEffects(deps, vault, previous);
  const report = (_: unknown, notice: Notice | undefined): void => {
    if (notice) environment.report(notice);
  };

  const application = applicationMachine.provide({
    actions: { report, releaseHolds: ({ context }) => holds.delete(context.name) },
    actors: {
      ...workloads,
      ...records,
      identify: fromPromise(({ input }) => vault.identify(input.spec)),
      fetch: fetchMachine.provide({ actions: { report }, actors: images }),
      container: containerMachine.provide({
        actions: { report },
        actors: { examine, tick: tickEffect(deps), health: healthMachine.provide({ actors: { probe } }) },
      }),
    },
  });

  const logic = supervisorMachine.provide({
    actions: {
      configure: assign({ device: { name: environment.agentName, labels: deps.labels }, settings }),
      report,
      forgetSecrets: (_, name) => vault.forget(name),
    },
    actors: {
      recall,
      application,
      watcher: watcherMachine.provide({ actions: { report }, actors: { watch, list } }),
      janitor: janitorMachine.provide({ actors: { sweep } }),
    },
  });

  return { logic, control: (current) => applicationControl({ deps, vault, previous, takeOvers }, current) };
}
