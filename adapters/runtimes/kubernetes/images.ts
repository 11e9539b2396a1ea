import type { Image, ImageRequest } from '../../../actors/ports/runtime.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { HeldUp } from '../../../machines/workloads/workload.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { isLocalName, isOutOfReach, OutOfReach } from '../shared/registry.ts';
import type { AgentLocation } from './agent-location.ts';
import type { Parts, PodLifecycle } from './lifecycle.ts';
import { HELPER_LABEL, shortHash } from './names.ts';
import { imageIdOf, imageNamed, obstacleOf } from './pods/pod-state.ts';
import type { Pods } from './pods/pods.ts';

const POLICY = { always: 'Always', ifAbsent: 'IfNotPresent', never: 'Never' } as const;
type Policy = (typeof POLICY)[keyof typeof POLICY];

/** For how long a tag is taken to name the image that it named. */
const REMEMBERED_MS = 60_000;

/**
 * The kubelet pulls an image when a Pod starts. To know beforehand that it can, a Pod is started with a command
 * that does not exist: it gets the image, and runs nothing.
 */
export class Images {
  readonly #pods: Pods;
  readonly #lifecycle: PodLifecycle;
  readonly #location: AgentLocation;
  readonly #agentName: string;
  readonly #turns = new Turns();
  readonly #fetched = new Map<string, { readonly id: string; readonly at: number }>();

  constructor({ pods, location, agentName }: Parts, lifecycle: PodLifecycle) {
    this.#location = location;
    this.#pods = pods;
    this.#lifecycle = lifecycle;
    this.#agentName = agentName;
  }

  async ensure(request: ImageRequest, signal?: AbortSignal): Promise<Image> {
    const { image, pull, inAdvance } = request;
    if (request.build)
      throw new Refused(
        `cannot build ${image}: Kubernetes builds no images. Build it, push it to a registry, and name it under "image" alone`,
      );
    await this.confirm(image, signal);
    if (!inAdvance || imageNamed(image) !== image) return { id: image, pulled: false };

    const fetch = (policy: Policy): Promise<string> =>
      this.#turns.take(image, async () => {
        const known = this.#fetched.get(image);
        if (known && policy !== 'Always' && performance.now() - known.at < REMEMBERED_MS) return known.id;
        const id = await this.#fetch(request, policy, signal);
        this.#fetched.set(image, { id, at: performance.now() });
        return id;
      });
    const found = (fetched: string): Image => {
      // A node may know one image under several digests.
      const id = image.includes('@sha256:') ? image : fetched;
      return { id, pulled: false, ...(imageNamed(id) === id && { digest: id }) };
    };
    const policy = POLICY[pull];
    try {
      return found(await fetch(policy));
    } catch (error) {
      const isLocal = error instanceof Refused && isLocalName(request, error.message);
      if (policy !== 'Always' || !(isLocal || error instanceof OutOfReach)) throw error;
      const id = await fetch('Never').catch(() => Promise.reject(error));
      return { ...found(id), ...(!isLocal && { pullFailure: error.message }) };
    }
  }

  /** A Pod can ask for an image that was loaded by hand only by its tag, so this refuses one whose tag has moved. */
  async confirm(id: string, signal?: AbortSignal): Promise<void> {
    const image = imageNamed(id);
    if (image === id) return;
    this.#fetched.delete(image);
    // Any other refusal meets the workload's own Pod too, and is told of there.
    const found = await this.ensure({ image, pull: 'never', inAdvance: true }, signal).catch(
      (error: unknown) => {
        if (!(error instanceof Refused)) throw error;
      },
    );
    if (found && found.id !== id) throw new Refused(`${image} names another image now`);
  }

  async #fetch(
    { image, auth }: ImageRequest,
    imagePullPolicy: Policy,
    signal?: AbortSignal,
  ): Promise<string> {
    const name = `troupe-pull-${shortHash(`${this.#agentName}/${image}`)}`;
    await this.#lifecycle.remove(name, signal);
    // So that the Pod goes there. An agent that is on no node leaves the choice to the scheduler.
    await this.#location.node(signal).catch(() => {});
    try {
      await this.#lifecycle.create(
        {
          name,
          labels: { [HELPER_LABEL]: this.#agentName },
          image,
          imageAuth: auth,
          entrypoint: ['/troupe-runs-nothing'],
          env: {},
          container: { imagePullPolicy },
        },
        signal,
      );
      return await this.#outcome(name, image, signal);
    } finally {
      await this.#lifecycle.remove(name).catch(() => {});
    }
  }

  async #outcome(name: string, image: string, signal?: AbortSignal): Promise<string> {
    for (;;) {
      await this.#lifecycle.start(name, signal).catch((error: unknown) => {
        if (!(error instanceof Refused || error instanceof HeldUp)) throw error;
      });
      const pod = await this.#pods.fetch(name, signal);
      const id = pod && imageIdOf(pod);
      if (id) return id;
      const obstacle = pod && obstacleOf(pod);
      if (obstacle) {
        const message = `cannot pull ${image}: ${obstacle.reason}`;
        if (!obstacle.ofImage) throw new Unavailable(message);
        throw new (isOutOfReach(image, obstacle.reason) ? OutOfReach : Refused)(message);
      }
      if (pod?.status?.phase !== 'Pending' || pod.spec?.schedulingGates?.length)
        throw new Unavailable(`cannot pull ${image}: the Pod that was to fetch it did not start`);
    }
  }
}
