import type { AgentStatus } from '../../../actors/ports/agent.ts';
import type { TaskStatus } from '../../../actors/ports/control.ts';

export const COUNTS = ['backlog', 'executing', 'published', 'failed'] as const;

export interface ResourceStatus extends Record<(typeof COUNTS)[number], number> {
  /** An `Invalid` pipeline goes on running its last good spec, if it had one. */
  readonly state: 'Pending' | 'Running' | 'Degraded' | 'Invalid';
  readonly reason: string;
  readonly errors: readonly string[];
  readonly tasks: readonly TaskStatus[];
}

/** Keeps a resource with very many mistakes within the size of an object. */
const MOST_ERRORS = 20;

/** What `kubectl get` shows of the pipeline that the agent knows as this file. */
export function pipelineStatus(agent: AgentStatus, name: string, file: string): ResourceStatus {
  const errors = agent.errors
    .filter((error) => error.file === file)
    .slice(0, MOST_ERRORS)
    // The line is that of our own rendering, which the user never saw.
    .map(({ message }) => message.replace(/^line \d+: /, ''));
  const tasks = agent.pipelines.find((pipeline) => pipeline.name === name)?.tasks ?? [];
  const total = (count: (typeof COUNTS)[number]): number => tasks.reduce((sum, task) => sum + task[count], 0);
  const troubled = tasks.find(({ failed }) => failed > 0) ?? tasks.find(({ reason }) => reason !== '');
  const unlessInvalid = tasks.length === 0 ? 'Pending' : total('failed') > 0 ? 'Degraded' : 'Running';
  return {
    state: errors.length > 0 ? 'Invalid' : unlessInvalid,
    reason: errors[0] ?? (troubled ? `${troubled.name}: ${troubled.reason}` : ''),
    backlog: total('backlog'),
    executing: total('executing'),
    published: total('published'),
    failed: total('failed'),
    errors,
    tasks,
  };
}
