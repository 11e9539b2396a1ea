import { type KubernetesOptions, kubernetesRuntime } from '../../../adapters/runtimes/kubernetes/index.ts';
import type { LiveSubject } from '../../contracts/runtime.ts';
import { cluster, kubectl } from '../rig.ts';
import { dockerSubject } from '../runtimes/docker-subject.ts';
import type { Context, Scope, Step, Suite } from '../suite.ts';
import { tempDir } from '../temp.ts';

export const patiently = { timeoutMs: 120_000, intervalMs: 300 };

export function kubernetesSubject(options: Partial<KubernetesOptions> = {}): LiveSubject {
  return {
    ...dockerSubject,
    lastingServices: true,
    setUp(scope) {
      const usual = { kubeconfig: cluster.kubeconfig, stateFolder: tempDir(scope), stopGraceMs: 5000 };
      return () => kubernetesRuntime({ ...usual, agentName: 'bench', ...options });
    },
  };
}

export async function get(...what: string[]): Promise<any> {
  return JSON.parse(await kubectl('get', ...what, '--output=json'));
}

/** `kubectl apply` of YAML text, or of an object. */
export function apply(scope: Scope, manifest: string | object, ...flags: string[]): Promise<string> {
  const text = typeof manifest === 'string' ? manifest : JSON.stringify(manifest);
  return kubectl('apply', '--filename', tempDir(scope, { 'manifest.yaml': text }), ...flags);
}

/**
 * A Pod spends most of its life waiting for the kubelet, so the next few tests that are declared through this
 * are begun while one runs. Each is still reported by itself.
 */
export function overlapping(test: Suite, width: number): Suite {
  const match = process.env.RIG_MATCH;
  const steps: { body: Step; outcome?: Promise<unknown> }[] = [];

  async function run(body: Step, shared: Context): Promise<void> {
    const cleanups: (() => unknown)[] = [];
    try {
      await body({ ...shared, defer: (step) => void cleanups.unshift(step) });
    } finally {
      for (const cleanup of cleanups) await cleanup();
    }
  }

  const declare = (name: string, body: Step) => {
    const index = steps.push({ body }) - 1;
    test(name, (context) => {
      for (const step of steps.slice(index, index + (match ? 1 : width))) {
        step.outcome ??= run(step.body, context);
        step.outcome.catch(() => {});
      }
      return steps[index]?.outcome;
    });
  };
  return Object.assign(declare, test) as Suite;
}
