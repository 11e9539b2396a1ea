import type { V1ConfigMap, V1OwnerReference } from '@kubernetes/client-node';
import type { Notice } from '../../../machines/kit/events.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { type Api, CONFIG_MAPS, tolerate } from './api/api.ts';
import { metadataOf, serviceName } from './names.ts';

/**
 * `kubectl drain` refuses a Pod that has no controller. An empty ConfigMap stands for the agent, whose own Pod must
 * not take the workloads with it. It is asked for each time: Kubernetes removes a Pod whose owner is gone.
 */
export async function controllerOf(
  api: Api,
  agentName: string,
  report: (notice: Notice) => void,
  signal?: AbortSignal,
): Promise<V1OwnerReference | undefined> {
  const name = serviceName(`troupe-pods-${agentName}`);
  const call = { what: `make the ConfigMap ${name}`, kind: CONFIG_MAPS, signal };
  const body = { metadata: metadataOf(name, { [LABEL.agent]: agentName }) };
  try {
    const { metadata } =
      (await api.json<V1ConfigMap>({ ...call, name }).catch(tolerate(404))) ??
      (await api.json<V1ConfigMap>({ ...call, method: 'POST', body }).catch(tolerate(409))) ??
      (await api.json<V1ConfigMap>({ ...call, name }));
    return { apiVersion: 'v1', kind: 'ConfigMap', name, uid: metadata?.uid ?? '', controller: true };
  } catch (error) {
    if (!(error instanceof Error && error.message.includes('is forbidden'))) throw error;
    // Work must not stop for it.
    const message = `"kubectl drain" will need --force for the agent's Pods: ${error.message}`;
    report({ type: 'kubernetes.no-controller', level: 'warn', message });
    return undefined;
  }
}
