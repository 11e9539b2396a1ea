/** What JetStream says of the account that a session is in. */
import { Refused } from '../../../machines/kit/errors.ts';
import { keepsLimits, MAINTAINED } from '../server/versions.ts';

interface Limits {
  readonly max_storage?: number;
  readonly max_streams?: number;
  readonly max_bytes_required?: boolean;
  readonly storage_max_stream_bytes?: number;
}

/** The answer to `$JS.API.INFO`. */
export interface AccountInfo {
  readonly domain?: string;
  readonly limits?: Limits;
  readonly tiers?: Readonly<Record<string, { readonly limits?: Limits }>>;
}

export interface Account {
  readonly domain?: string;
  /** Each stream must state its size, which is then reserved. */
  readonly needsSizes: boolean;
  readonly countsStreams: boolean;
  readonly mostStreamBytes: number;
}

/** Throws `Refused` for one whose limit this server would enforce by blocking streams for good. */
export function accountOf({ domain, limits, tiers = {} }: AccountInfo, version: string): Account {
  const all = [limits, ...Object.values(tiers).map((tier) => tier.limits)];
  const stated = (field: 'max_storage' | 'max_streams' | 'storage_max_stream_bytes'): number[] =>
    all.map((each) => each?.[field] ?? 0).filter((limit) => limit > 0);
  if (stated('max_storage').length > 0 && !keepsLimits(version)) {
    throw new Refused(
      `This NATS account has a storage limit (max_file), and nats-server ${version} blocks a stream that ` +
        `reaches it. Upgrade the server to ${MAINTAINED} or later, or remove the limit`,
    );
  }
  return {
    domain,
    needsSizes: all.some((each) => each?.max_bytes_required),
    countsStreams: stated('max_streams').length > 0,
    mostStreamBytes: Math.min(...stated('storage_max_stream_bytes')),
  };
}
