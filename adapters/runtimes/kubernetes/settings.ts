export interface KubernetesSettings {
  /** How long the API server may take to answer, and a Pod to go. A stop has its grace period on top. */
  readonly callTimeoutMs: number;
  /** How often a Pod that is waited on, and a task's Service, is asked for. */
  readonly pollMs: number;
  /** How long a watch lasts before everything is listed again. */
  readonly resyncMs: number;
  /** The first wait before a failed listing or watch is tried again. It doubles up to twenty times this. */
  readonly reconnectMs: number;
  /** How long a Pod may take to start before its events are searched for the cause. */
  readonly slowStartMs: number;
  /** How often the status of Pipeline resources is brought up to date. */
  readonly statusMs: number;
  readonly concurrentCalls: number;
  readonly clusterDomain: string;
  /** Taints that Pods tolerate, beside those that the agent's own Pod does, with commas between them. */
  readonly tolerate: string;
  /** For a container that names none, where a quota demands one. */
  readonly memoryLimit: string;
  readonly cpuLimit: string;
}

export const defaultKubernetesSettings: KubernetesSettings = {
  callTimeoutMs: 60_000,
  pollMs: 5000,
  resyncMs: 60_000,
  reconnectMs: 250,
  slowStartMs: 60_000,
  statusMs: 2000,
  concurrentCalls: 16,
  clusterDomain: 'cluster.local',
  tolerate: '',
  memoryLimit: '512Mi',
  cpuLimit: '500m',
};

/** Which cluster, and where in it. */
export interface ClusterOptions extends Partial<KubernetesSettings> {
  /** A file. Default: `KUBECONFIG`, else `~/.kube/config`, else the service account of the agent's Pod. */
  readonly kubeconfig?: string;
  /** Default: that of the kubeconfig's context or of the agent's Pod, else `default`. */
  readonly namespace?: string;
}
