/** Passing a project's containers from Compose to the agent, and back. */
import type { ContainerInfo } from 'dockerode';
import { OWN_LABEL } from '../../../machines/applications/placement.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import {
  COMPOSE_LABEL,
  LABEL,
  replicaName,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { containerConfig } from './config.ts';
import { findContainer, fromListing, listContainers } from './containers.ts';
import { type Engine, tolerate } from './engine/engine.ts';
import type { UnnamedVolumes } from './volumes.ts';

const DEFAULT_GRACE_SECONDS = 10;
const MOST_NAMED = 3;

interface Remover {
  stop(id: string, graceMs: number, signal?: AbortSignal): Promise<void>;
  remove(id: string, signal?: AbortSignal): Promise<void>;
}

export class ComposeProjects {
  readonly #engine: Engine;
  readonly #volumes: UnnamedVolumes;
  readonly #remover: Remover;
  readonly #turns = new Turns();

  constructor(engine: Engine, volumes: UnnamedVolumes, remover: Remover) {
    this.#engine = engine;
    this.#volumes = volumes;
    this.#remover = remover;
  }

  /** Refuses a workload whose project has containers that are not ours, unless it may take them over. */
  async makeWayFor({ labels, takesOver }: WorkloadSpec, signal?: AbortSignal): Promise<void> {
    const project = labels[COMPOSE_LABEL.project];
    if (project === undefined) return;
    await this.#turns.take(project, async () => {
      const label = [`${COMPOSE_LABEL.project}=${project}`, `${COMPOSE_LABEL.oneOff}=False`];
      const others = (await listContainers(this.#engine, { label }, signal)).filter(
        ({ Labels }) => Labels[LABEL.agent] !== labels[LABEL.agent],
      );
      if (others.length === 0) return;
      const rival = others.map(({ Labels }) => Labels[LABEL.agent]).find(Boolean);
      if (rival) throw new Refused(`the agent ${rival} runs the project ${project} on this engine`);
      if (!takesOver) throw new Refused(objection(project, others));
      // Every volume is noted before any container goes, so a crash midway loses none.
      const graces = new Map<string, number>();
      for (const { Id, Labels } of others) {
        const container = await findContainer(this.#engine, Id, signal);
        if (!container) continue;
        const member = replicaName(
          Labels[COMPOSE_LABEL.service] ?? '',
          Number(Labels[COMPOSE_LABEL.number] ?? 1),
        );
        await this.#volumes.inherit(container, { ...labels, [OWN_LABEL.container]: member });
        graces.set(
          Id,
          1000 * ((container.Config as { StopTimeout?: number }).StopTimeout ?? DEFAULT_GRACE_SECONDS),
        );
      }
      await Promise.all([...graces].map(([id, graceMs]) => this.#remover.stop(id, graceMs, signal)));
      await Promise.all([...graces.keys()].map((id) => this.#remover.remove(id, signal)));
    });
  }

  /** Compose replaces a container whose hash is not its own, and gives the new one the old one's unnamed volumes. */
  async handBack(spec: WorkloadSpec, signal?: AbortSignal): Promise<void> {
    const { containerName: name = spec.name, image, entrypoint, args } = spec;
    const mounts = (await this.#volumes.name(spec, signal)).mounts?.filter(({ type }) => type === 'volume');
    const labels = Object.fromEntries(
      Object.entries(spec.labels).filter(([key]) => key.startsWith('com.docker.compose.')),
    );
    const body = containerConfig(
      { name, labels, image, entrypoint, args, mounts, env: {}, network: { kind: 'none' } },
      { extraHosts: [], labels: {} },
    );
    await this.#engine
      .call({ what: `create ${name}`, signal, refusesWith500: true }, (docker, abortSignal) =>
        docker.createContainer({ _query: { name }, _body: body, abortSignal } as never),
      )
      .catch(tolerate(409));
  }
}

function objection(project: string, containers: readonly ContainerInfo[]): string {
  const names = containers.map((each) => fromListing(each).name).sort();
  const listed = [...names.slice(0, MOST_NAMED), ...(names.length > MOST_NAMED ? ['…'] : [])].join(', ');
  return `Compose still has containers of the project ${project} (${listed}). To replace them and keep their volumes, add --take-over`;
}
