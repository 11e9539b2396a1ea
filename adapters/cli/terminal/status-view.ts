import type { AgentStatus } from '../../../actors/ports/agent.ts';
import { table } from './output.ts';

export function statusView({ applications, pipelines, errors, hubOf }: AgentStatus): string {
  const tasks = pipelines.flatMap(({ name, tasks }) => tasks.map((task) => ({ ...task, pipeline: name })));
  const sections = [
    applications.length > 0 &&
      table(applications, {
        APPLICATION: ({ name }) => name,
        STATE: ({ state }) => state,
        VERSION: ({ version }) => version,
        RESTARTS: ({ restarts }) => restarts,
        REASON: ({ reason }) => reason,
      }),
    tasks.length > 0 &&
      table(tasks, {
        TASK: ({ pipeline, name }) => `${pipeline}/${name}`,
        BACKLOG: ({ backlog }) => backlog,
        EXECUTING: ({ executing }) => executing,
        PUBLISHED: ({ published }) => published,
        FAILED: ({ failed }) => failed,
        ...(tasks.some(({ replaced }) => replaced) && { REPLACED: ({ replaced = 0 }) => replaced }),
        ...(tasks.some(({ owner }) => owner !== undefined) && { OWNER: ({ owner }) => owner }),
        REASON: ({ reason }) => reason,
      }),
    errors.length > 0 && table(errors, { FILE: ({ file }) => file, ERROR: ({ message }) => message }),
    hubOf && `This is a hub. "troupe status --fleet ${hubOf}" shows its fleet.`,
  ];
  return sections.filter(Boolean).join('\n\n') || 'Nothing runs yet. Add something with "troupe apply FILE".';
}
