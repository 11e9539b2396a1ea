import type { Insight } from '../ports/insight.ts';
import { type Controls, statusOf } from './agent.ts';
import { shownSetAside } from './pipelines/showing.ts';

export function agentInsight(controls: Controls): Insight {
  const { desired, pipelines } = controls;
  return {
    async read() {
      const status = await statusOf(controls, () => pipelines.reports());
      // An agent that has stopped seems to have nothing.
      controls.stopped.throwIfAborted();
      return { ...status, problems: desired.why(), sharedVolumes: desired.sharedVolumes() };
    },
    manifests: () => desired.manifests(),
    browse: (of, search, signal) => pipelines.browse(of, search, signal),
    async *setAside(of, signal) {
      for await (const snapshot of pipelines.failed(signal, of)) yield shownSetAside(snapshot);
    },
  };
}
