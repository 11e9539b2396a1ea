import type { OptionCheck } from '../../../actors/ports/task-types.ts';

const to: OptionCheck = (value) =>
  /^\w[\w-]*\/[\w-]+\/[\w-]+$/.test(value) ? undefined : 'must be PIPELINE/TASK/OUTPUT';

const url: OptionCheck = (value) => {
  const parsed = URL.canParse(value) ? new URL(value) : undefined;
  if (parsed?.protocol !== 'http:' && parsed?.protocol !== 'https:')
    return 'must be an http:// or https:// URL';
  if (parsed.username || parsed.password || parsed.search || parsed.hash)
    return 'must have no user, password, query or fragment; the token goes in the option "token"';
  return undefined;
};

const token: OptionCheck = (value) =>
  /^[!-~]+$/.test(value) ? undefined : 'must be the one line that "troupe forward-token" prints';

export const OPTION_CHECKS = { to, url, token };
