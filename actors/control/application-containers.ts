/** The commands that look into running containers. */
import { Refused } from '../../machines/kit/errors.ts';
import { clockOf } from '../../machines/kit/tree.ts';
import { sleep } from '../../machines/kit/waiting.ts';
import type { ApplicationControl, ContainerStats } from '../ports/control.ts';
import { type ApplicationView, chosenMember, partsOfName } from './application-view.ts';

export function containerCommands(view: ApplicationView): Pick<ApplicationControl, 'exec' | 'stats'> {
  const { deps } = view;

  async function statsOf(
    application: string,
    sampleMs: number | undefined,
    signal: AbortSignal,
  ): Promise<ContainerStats[]> {
    const actor = view.actorOf(application);
    if (!actor) return [];
    const running = actor.getSnapshot().context.seen.filter(({ state }) => state === 'running');
    const all = running.map(async ({ id, place, member: container }) => {
      const first = await deps[place].usage?.(id, signal);
      if (!first || !sampleMs) return first ? [{ application, container, ...first }] : [];
      const began = deps.environment.now();
      await sleep(clockOf(actor), sampleMs, signal);
      const use = await deps[place].usage?.(id, signal);
      if (!use) return [];
      const share =
        (1000 * (use.cpuSeconds - first.cpuSeconds)) / Math.max(sampleMs, deps.environment.now() - began);
      return [{ application, container, ...use, cpuPercent: Math.round(1000 * share) / 10 }];
    });
    return (await Promise.all(all)).flat().sort((a, b) => (a.container < b.container ? -1 : 1));
  }

  return {
    async exec(whole, request, signal) {
      const { name, member } = partsOfName(whole);
      const context = await view.when(name, (now) => now.context.seenAt !== undefined, signal);
      const chosen = chosenMember(context, member);
      const workload = context.seen.find((each) => each.member === chosen && each.state === 'running');
      if (!workload) throw new Refused(`${name}/${chosen} is not running; "troupe why ${name}" says why`);
      const runtime = deps[workload.place];
      if (!runtime.exec)
        throw new Refused(`${name}/${chosen} is a process of the host, so there is nothing to enter`);
      return runtime.exec(workload.id, request, signal);
    },

    async stats(name, sampleMs, signal) {
      if (name !== undefined) await view.when(name, ({ context }) => context.seenAt !== undefined, signal);
      if (sampleMs && !deps.containers.usage)
        throw new Refused('stats needs --runtime docker; on Kubernetes, use "kubectl top pods"');
      const names = name === undefined ? view.names() : [name];
      return (await Promise.all(names.map((each) => statsOf(each, sampleMs, signal)))).flat();
    },
  };
}
