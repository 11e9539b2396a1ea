/** What JetStream answers. */
import type { Msg } from 'nats';
import { Unavailable } from '../../../machines/kit/errors.ts';

export interface ApiError {
  readonly code: number;
  readonly err_code?: number;
  readonly description: string;
}

export const ERROR = {
  accountFull: 10002,
  noPeersYet: 10005,
  serverFull: 10023,
  noMessage: 10037,
  offForAccount: 10039,
  sequenceNotFound: 10043,
  noRoomToReserve: 10047,
  badConfig: 10052,
  cannotDelete: 10057,
  nameInUse: 10058,
  noStream: 10059,
  subjectsOverlap: 10065,
  wrongLastId: 10070,
  wrongLastSequence: 10071,
  noReplicas: 10074,
  off: 10076,
  notStored: 10077,
  idInFlight: 10158,
  writeInFlight: 10164,
  tooManyRequests: 10167,
} as const;

export function isOverSize({ err_code: kind, description }: Omit<ApiError, 'code'>): boolean {
  return kind === ERROR.notStored && /maximum bytes|message too? large/.test(description);
}

export function parseReply<T>(reply: Msg): T & { error?: ApiError } {
  try {
    return { ...reply.json<T & object>() };
  } catch {
    throw new Unavailable('Something other than JetStream answered a request to it');
  }
}
