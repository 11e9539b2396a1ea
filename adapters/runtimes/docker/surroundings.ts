/** What a container needs because of where its engine stands: behind a proxy, or under SELinux. */
import { isAbsolute, relative } from 'node:path';
import { Refused } from '../../../machines/kit/errors.ts';
import { LABEL, type Labels, type Mount, type WorkloadSpec } from '../../../machines/workloads/workload.ts';

/** The workload's own variables win. An executor reaches the `direct` hosts, which are on this machine, with no proxy. */
export function withProxies(spec: WorkloadSpec, proxies: Labels, direct: readonly string[]): WorkloadSpec {
  const added = { ...proxies };
  if (LABEL.task in spec.labels)
    for (const name of ['no_proxy', 'NO_PROXY']) added[name] = [proxies[name] ?? [], direct].flat().join(',');
  for (const name of spec.unset ?? []) delete added[name];
  return { ...spec, env: { ...added, ...spec.env } };
}

/**
 * SELinux keeps a container from a folder of the agent's until the engine has labelled it, which it does only for
 * a bind in the short form. The user's own paths are left as they are.
 */
export function withSelinuxLabels(spec: WorkloadSpec, stateFolder: string): WorkloadSpec {
  const isOurs = ({ type, source = '' }: Mount): boolean => {
    const inside = relative(stateFolder, source);
    return type === 'bind' && inside.split('/')[0] !== '..' && !isAbsolute(inside);
  };
  const binds = (spec.mounts ?? []).filter(isOurs).map(({ source, target, readOnly }) => {
    if (`${source}${target}`.includes(':'))
      throw new Refused(`under SELinux, ${source} cannot be mounted at ${target}: a path has a colon`);
    // The engine labels a folder once, and a large input that is linked into it later keeps the label that it had.
    if (spec.interactive) throw new Refused('under SELinux a task cannot be warm: leave "warm" out');
    return `${source}:${target}:${readOnly ? 'ro' : 'rw'},z`;
  });
  const mounts = spec.mounts?.filter((mount) => !isOurs(mount));
  return { ...spec, mounts, volumes: [...(spec.volumes ?? []), ...binds] };
}
