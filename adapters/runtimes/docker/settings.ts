export interface DockerSettings {
  /** How long the engine may take to answer a call. A stop has its grace period on top. */
  readonly callTimeoutMs: number;
  /** How long a pull may go without progress. */
  readonly pullStallMs: number;
  /** The first wait before the event stream is opened again. It doubles up to twenty times this. */
  readonly reconnectMs: number;
  /** How often `wait` looks for itself, in case its connection has gone silent. */
  readonly recheckMs: number;
  readonly concurrentCalls: number;
  readonly concurrentStops: number;
  readonly concurrentPulls: number;
  /** IPv4 ranges that our networks' subnets are cut from, in order of preference. */
  readonly subnetPools: readonly string[];
}

export const defaultDockerSettings: DockerSettings = {
  callTimeoutMs: 60_000,
  pullStallMs: 120_000,
  reconnectMs: 250,
  recheckMs: 20_000,
  concurrentCalls: 8,
  concurrentStops: 32,
  concurrentPulls: 4,
  subnetPools: ['10.213.0.0/16', '172.30.0.0/16', '192.168.192.0/18'],
};
