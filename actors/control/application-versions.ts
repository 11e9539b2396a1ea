/** The commands that choose an application's version and images, and pass it to and from Compose. */
import { down, inPhase } from '../../machines/applications/application/conditions.ts';
import { historyOf, rollbackTarget } from '../../machines/applications/version/history.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { Vault } from '../applications/vault.ts';
import { workloadSpecOf } from '../applications/workload-spec.ts';
import type { ApplicationControl } from '../ports/control.ts';
import type { ApplicationView } from './application-view.ts';

type Commands = Pick<ApplicationControl, 'history' | 'rollback' | 'refresh' | 'allowTakeOver' | 'handBack'>;

export function versionCommands(view: ApplicationView, vault: Vault, takeOvers: Set<string>): Commands {
  const { deps } = view;
  return {
    history: async (name, signal) =>
      historyOf((await view.when(name, ({ context }) => context.loaded, signal)).record),

    async rollback(name, to, signal) {
      const { record, wanted, secretOutage } = await view.when(
        name,
        ({ context }) => context.loaded && (context.identified || !context.record.current),
        signal,
      );
      const release = rollbackTarget(name, record, to);
      if (!wanted)
        throw new Refused(
          `${name} cannot roll back: ${secretOutage?.reason ?? 'it is not meant to run here'}`,
        );
      await view.operate(name, { type: 'choose', release });
      return release.version;
    },

    refresh(name, which) {
      const actor = view.actorOf(name);
      const builds = actor?.getSnapshot().context.spec?.containers.some(({ build }) => build);
      if (which === 'pulled' || builds) actor?.send({ type: 'refresh', which });
    },

    async allowTakeOver(name, signal) {
      takeOvers.add(name);
      if (!view.actorOf(name)) return;
      // A refusal that is still on its way would outlast the new start.
      const context = await view.when(
        name,
        (now) =>
          !now.context.acting &&
          !now.context.stale &&
          now.matches({ observation: 'idle' }) &&
          inPhase(now.context, 'examining').length === 0,
        signal,
      );
      if (down(context).some(({ last }) => last?.kind === 'refused'))
        view.actorOf(name)?.send({ type: 'start' });
    },

    async handBack(name, signal) {
      const release = (await view.when(name, ({ context }) => context.loaded, signal)).record.current;
      if (!release?.spec.compose || !deps.containers.handBack)
        throw new Refused(`--hand-back is for a Compose project that has run on Docker, and ${name} is none`);
      await view.operate(name, { type: 'stop' });
      await view.when(name, (now) => now.matches({ life: 'stopped' }), signal);
      const noSecrets = await vault.resolve(name, []);
      for (const { name: member } of release.spec.containers)
        await deps.containers.handBack(workloadSpecOf(deps, { release, member }, noSecrets).workload, signal);
    },
  };
}
