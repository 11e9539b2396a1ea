import type { AgentControl } from '../../actors/ports/agent.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Device } from './device.ts';
import { applicationManifest, pipelineManifest } from './manifests.ts';
import { FLEET, PIPELINE, WATCHED } from './scenario.ts';
import type { World } from './world.ts';

type Request = (control: AgentControl) => Promise<unknown>;

/** The last thing that the user asked for in one matter. */
interface Wish {
  readonly device: Device;
  readonly request: Request;
  /** The agent said yes, and no other request about the matter was under way. */
  granted: boolean;
}

export interface Push {
  readonly to: string;
  readonly text: string;
  /** The pushes that had been answered when this one began. */
  readonly after: readonly Push[];
  id?: string;
}

/**
 * Gives commands, and remembers what it wants. When the faults are over it repeats only what it never saw
 * granted, so a change that the agent acknowledged and then forgot stays forgotten.
 */
export class User {
  /** By name: the variant that should run. */
  readonly variants = new Map<string, number | undefined>();
  readonly stopped = new Set<string>();
  readonly everDeleted = new Set<string>();
  secret = '';
  readonly pushes: Push[] = [];
  /** The ids of the snapshots that it asked to run again, and whether the agent said yes. */
  readonly retried = new Map<string, boolean>();
  readonly discarded = new Set<string>();
  /** Requests that have no answer yet. */
  readonly waiting: string[] = [];
  readonly #world: World;
  readonly #wishes = new Map<string, Wish>();

  readonly #devices: readonly Device[];

  constructor(world: World, devices: readonly Device[]) {
    this.#devices = devices;
    this.#world = world;
  }

  isSurelyStopped(name: string): boolean {
    return this.stopped.has(name) && this.#wishes.get(`running ${name}`)?.granted === true;
  }

  setSecret(device: Device, value: string): Promise<void> {
    this.secret = value;
    return this.#wish('secret', device, (control) =>
      control.setSecret({ name: 'token', value: Buffer.from(value) }),
    );
  }

  async declare(device: Device, name: string, variant: number): Promise<void> {
    const { pipeline } = this.#world.scenario;
    const text =
      pipeline && name === PIPELINE
        ? pipelineManifest(pipeline, variant)
        : applicationManifest(name, variant);
    this.variants.set(name, variant);
    if (name === WATCHED) return this.#write(device, text);
    await this.#wish(this.#manifest(device, name), device, async (control) => {
      const files = [{ file: `/${name}.yaml`, bytes: Buffer.from(text) }];
      const { ok, problems } = await (this.#world.scenario.fleet
        ? control.fleetApply({ fleet: FLEET, files })
        : control.apply({ files }));
      if (!ok)
        this.#world.violate(
          'a valid manifest is accepted',
          problems.map(({ message }) => message).join('; '),
        );
    });
  }

  async delete(device: Device, name: string, purge = false): Promise<void> {
    this.variants.set(name, undefined);
    this.everDeleted.add(name);
    if (name === WATCHED) return this.#write(device, undefined);
    // Whether a stop outlives a deletion depends on how far that gets.
    this.stopped.delete(name);
    this.#wishes.set(`running ${name}`, {
      device,
      granted: false,
      request: (control) => control.start({ name }),
    });
    await this.#wish(this.#manifest(device, name), device, (control) =>
      (this.#world.scenario.fleet
        ? control.fleetDelete({ fleet: FLEET, name, purge })
        : control.delete({ name, purge })
      ).catch(unlessNotFound),
    );
  }

  async operate(device: Device, verb: 'stop' | 'start' | 'restart', name: string): Promise<void> {
    if (verb === 'stop') this.stopped.add(name);
    else this.stopped.delete(name);
    const manifest = this.#manifest(device, name);
    const isSettled =
      this.#wishes.get(manifest)?.granted &&
      !this.waiting.includes(manifest) &&
      this.variants.get(name) !== undefined;
    await this.#wish(`running ${name}`, device, (control) => control[verb]({ name }), !isSettled);
  }

  /** Repeats it under one key until it is stored. */
  async push(device: Device, to: string, text: string, traits: object = {}): Promise<void> {
    const push: Push = { to, text, after: this.pushes.filter(({ id }) => id) };
    const key = `push ${this.pushes.push(push)}`;
    const address = { pipeline: PIPELINE, task: to, output: 'out' };
    await this.insist(key, device, async (control) => {
      push.id = await control.push({ to: address, bytes: [Buffer.from(text)], key, ...traits });
      this.#world.note('user', `${key} is stored as ${push.id}`);
    });
  }

  /** Straight to NATS, as any client may. */
  send(to: string, text: string): void {
    const { nats } = this.#world;
    if (nats.outage) return;
    const position = nats.publish(`troupe.in.${PIPELINE}.${to}.out`, Buffer.from(text));
    const key = nats.pipelines.get(PIPELINE)?.tasks.get(to)?.outputs.get('out')?.key;
    if (position)
      this.pushes.push({ to, text, after: this.pushes.filter(({ id }) => id), id: `${key}-i${position}` });
  }

  async retry(device: Device): Promise<void> {
    const id = this.#setAside().find((each) => !this.discarded.has(each));
    if (id === undefined) return;
    this.retried.set(id, this.retried.get(id) ?? false);
    await this.insist(`retry ${id}`, device, (control) => control.retry({ id }).catch(unlessNotFound));
    this.retried.set(id, true);
  }

  async discard(device: Device): Promise<void> {
    const id = this.#setAside().find((each) => !this.retried.has(each));
    if (id === undefined) return;
    this.discarded.add(id);
    await this.insist(`discard ${id}`, device, (control) => control.discard({ id }).catch(unlessNotFound));
  }

  #setAside(): string[] {
    return [...this.#world.nats.tasks()].flatMap(({ stored }) => [...stored.setAside.keys()]);
  }

  /** Has the pipeline declared and running, and asks again for whatever is in doubt. */
  async makeSure(device: Device): Promise<void> {
    while (this.waiting.some((matter) => this.#wishes.has(matter))) await this.#world.clock.sleep(500);
    if (this.#world.scenario.pipeline) {
      if (this.variants.get(PIPELINE) === undefined) await this.declare(device, PIPELINE, 0);
      if (this.stopped.has(PIPELINE)) await this.operate(device, 'start', PIPELINE);
    }
    const isOperation = ([matter]: [string, Wish]) => Number(matter.startsWith('running'));
    for (const [matter, wish] of [...this.#wishes].sort((a, b) => isOperation(a) - isOperation(b))) {
      const isMoot =
        matter.startsWith('running') && this.variants.get(matter.split(' ')[1] ?? '') === undefined;
      if (wish.granted || isMoot) continue;
      this.#world.note('user', `repeats its last request about ${matter}`);
      await this.insist(matter, wish.device, wish.request);
    }
  }

  #manifest(device: Device, name: string): string {
    return `manifest ${name} on ${this.#world.scenario.fleet ? 'the fleet' : device.name}`;
  }

  #write({ folder }: Device, text: string | undefined): void {
    if (text === undefined) folder.files.clear();
    else folder.files.set(`/watched/${WATCHED}.yaml`, text);
    folder.stirred?.();
  }

  async #wish(matter: string, device: Device, request: Request, doubtful = false): Promise<void> {
    const wish = { device, request, granted: false };
    const isAlone = !this.waiting.includes(matter);
    this.#wishes.set(matter, wish);
    wish.granted =
      (await this.#during(matter, () => this.#ask(matter, device, request))) && isAlone && !doubtful;
  }

  /** Asks once, whatever the answer. */
  attempt(matter: string, device: Device, request: Request): Promise<boolean> {
    return this.#during(matter, () => this.#ask(matter, device, request));
  }

  insist(matter: string, device: Device, request: Request): Promise<void> {
    return this.#during(matter, async () => {
      for (let ms = 100; !(await this.#ask(matter, device, request)); ms = Math.min(8000, ms * 3))
        await this.#world.clock.sleep(ms);
    });
  }

  #during<T>(matter: string, work: () => Promise<T>): Promise<T> {
    this.waiting.push(matter);
    return work().finally(() => this.waiting.splice(this.waiting.indexOf(matter), 1));
  }

  /** Whether the agent said yes. */
  async #ask(matter: string, device: Device, request: Request): Promise<boolean> {
    const { agent } = device.lost ? (this.#devices.find(({ lost }) => !lost) as Device) : device;
    if (!agent || agent.life.frozen) return false;
    const answered = request(agent.control).then(
      () => !agent.life.dead,
      (error) => {
        if (agent.life.dead) return false;
        this.#world.note('user', `${matter} is refused: ${messageOf(error)}`);
        if (!(error instanceof Refused || error instanceof Unavailable))
          this.#world.violate(
            'a command is refused in words meant for the user',
            `${matter}: ${error?.stack}`,
          );
        return false;
      },
    );
    return (await Promise.race([answered, agent.life.death])) === true;
  }
}

function unlessNotFound(error: unknown): void {
  if (!(error instanceof NotFound)) throw error;
}
