import type { ApplicationStatus } from '../../actors/ports/control.ts';

export const APPLICATION_STATES: readonly ApplicationStatus['state'][] = [
  'pending',
  'created',
  'running',
  'failed',
  'exited',
  'unknown',
  'deleting',
  'stopped',
];
