import { connectAsync, type IClientOptions } from 'mqtt';
import type { TestAgent } from '../agent.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';

/** A device or a dashboard. It dials again after an outage, and sends again what was not acknowledged. */
export async function mqttClient(scope: Scope, url: string, options: IClientOptions = {}) {
  const client = await connectAsync(url, { reconnectPeriod: 100, ...options });
  scope.defer(() => client.endAsync(true));
  const heard: [topic: string, text: string][] = [];
  client.on('message', (topic, payload) => heard.push([topic, payload.toString()]));
  const send = (topic: string, payload: string | Buffer, retain = false) =>
    client.publishAsync(topic, payload, { qos: 1, retain });
  return { client, heard, send };
}

/** The pipeline `p`, in the short form. */
export function manifest(...tasks: object[]) {
  return {
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name: 'p' },
    spec: { tasks },
  };
}

export async function untilWhy(agent: TestAgent, name: string, pattern: RegExp) {
  let last: unknown;
  const found = async () => {
    const findings = (last = await agent.control.why({ name }));
    return findings.find(({ reason }) => pattern.test(reason));
  };
  return until(found, { intervalMs: 100, timeoutMs: 90_000 }).catch(() => {
    throw new Error(`"why ${name}" never said ${pattern}: ${JSON.stringify(last)}`);
  });
}
