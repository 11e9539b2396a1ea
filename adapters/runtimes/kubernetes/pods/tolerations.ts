import type { V1Toleration } from '@kubernetes/client-node';
import { Refused } from '../../../../machines/kit/errors.ts';

/** From a taint as `kubectl taint` takes it. A part that is left out matches any. */
function tolerationOf(taint: string): V1Toleration {
  const [, key, value, effect] =
    /^([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$/.exec(taint) ?? [];
  if (key === undefined)
    throw new Refused(`${JSON.stringify(taint)} is not a taint, such as dedicated=edge:NoSchedule`);
  return { key, operator: value === undefined ? 'Exists' : 'Equal', value, effect };
}

export function tolerationsOf(taints: string): V1Toleration[] {
  return taints
    .split(/[\s,]+/)
    .filter(Boolean)
    .map(tolerationOf);
}
