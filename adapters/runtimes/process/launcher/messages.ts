/** What the agent and its launcher tell each other. `number` is the agent's own for one keeper. */
import type { Launch } from '../keeper.ts';

export type LauncherRequest = { readonly number: number } & (
  | { readonly type: 'start'; readonly launch: Launch }
  | { readonly type: 'release' }
);

export type LauncherReport = { readonly number: number } & (
  | { readonly type: 'started'; readonly pid: number }
  | { readonly type: 'failed' | 'running' | 'ended' }
);
