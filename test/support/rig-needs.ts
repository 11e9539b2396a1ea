import { DOCKER_PROGRAMS, provideDocker, whyNoImages } from './rig-docker.ts';
import { KUBERNETES_PROGRAMS, provideKubernetes } from './rig-kubernetes.ts';
import { PODMAN_PROGRAMS, providePodman } from './rig-podman.ts';
import { POWER_PROGRAMS } from './rig-power.ts';
import { findProgram } from './rig-programs.ts';
import { whyNotSandboxed } from './rig-sandbox.ts';

/** An engine of the rig, or the name of any program. */
export type Need =
  'compose' | 'docker' | 'kubernetes' | 'nats' | 'podman' | 'power' | 'sandbox' | (string & {});

interface Provider {
  programs: string[];
  /** Why it cannot be had, though its programs are there. */
  obstacle?: () => string | undefined;
  /** Starts whatever is not running. */
  start?: () => Promise<void>;
}

const whyNoEngine = (): string | undefined => whyNotSandboxed() ?? whyNoImages();

const providers = new Map<Need, Provider>([
  ['docker', { programs: DOCKER_PROGRAMS, obstacle: whyNoEngine, start: provideDocker }],
  ['kubernetes', { programs: KUBERNETES_PROGRAMS, obstacle: whyNoEngine, start: provideKubernetes }],
  ['podman', { programs: PODMAN_PROGRAMS, obstacle: whyNoEngine, start: providePodman }],
  ['sandbox', { programs: [], obstacle: whyNotSandboxed }],
  ['power', { programs: POWER_PROGRAMS, obstacle: whyNotSandboxed }],
  ['nats', { programs: ['nats-server'] }],
  ['compose', { programs: ['docker-compose-5'] }],
]);

export function whyUnavailable(needs: readonly Need[]): string | undefined {
  for (const need of needs) {
    const { programs, obstacle } = providers.get(need) ?? { programs: [need] };
    const absent = programs.filter((program) => !findProgram(program));
    const reason = absent.length > 0 ? `not installed: ${absent.join(', ')}` : obstacle?.();
    if (reason) return `it needs ${need} (${reason})`;
  }
  return undefined;
}

export async function provide(needs: readonly Need[]): Promise<void> {
  for (const need of needs) await providers.get(need)?.start?.();
}
