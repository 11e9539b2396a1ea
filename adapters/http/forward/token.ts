import { createHmac } from 'node:crypto';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';

/** It lets its holder deliver to one output, and tells nothing of the agent's own token. */
export function forwardToken(agentToken: string, { pipeline, task, output }: OutputAddress): string {
  return createHmac('sha256', agentToken)
    .update(JSON.stringify(['forward', pipeline, task, output]))
    .digest('base64url');
}
