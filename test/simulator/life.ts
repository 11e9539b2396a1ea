import { setMaxListeners } from 'node:events';
import type { Timer } from '../../adapters/memory/clock.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { FAULTS, type Fault } from './scenario.ts';
import type { World } from './world.ts';

// One effect may have any number of calls under way on its signal.
setMaxListeners(0);

/** The longest that a slow or late call takes. */
const SLOWEST_MS = 8000;
/** Longer than the agent's deadline for a call, so that the charts' own timers are what ends the wait. */
const HUNG_MS = 25_000;
/** The disk is never asked twice, and has no effect once it has refused. */
const LOCAL_FAULTS: Fault[] = ['slow', 'failed', 'lost'];

export interface CallOptions {
  readonly subject?: string;
  readonly signal?: AbortSignal;
  /** It is served by the agent's own process, so it has no effect once that has died. */
  readonly local?: boolean;
  readonly faults?: readonly Fault[];
}

/** One agent process, from its start to its death. All that enters or leaves it passes through here. */
export class Life {
  readonly world: World;
  readonly name: string;
  dead = false;
  /** Resolves at its death. */
  readonly death: Promise<void>;
  readonly timers = new Set<Timer>();
  /** Something that happens to it as it makes a call. */
  fuse: { calls: number; readonly burn: () => void } | undefined;
  #frozenUntil = 0;
  #mourn = () => {};

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
    this.death = new Promise((resolve) => (this.#mourn = resolve));
  }

  /** For the actor system. */
  readonly clock = {
    setTimeout: (fire: () => void, ms: number): Timer => {
      const timer = this.world.clock.setTimeout(
        () => this.deliver(() => this.timers.delete(timer) && fire()),
        ms,
      );
      this.timers.add(timer);
      return timer;
    },
    clearTimeout: (timer: Timer): void => {
      this.timers.delete(timer);
      this.world.clock.clearTimeout(timer);
    },
  };

  get frozen(): boolean {
    return this.world.clock.elapsed < this.#frozenUntil;
  }

  freeze(ms: number): void {
    this.#frozenUntil = Math.max(this.#frozenUntil, this.world.clock.elapsed + ms);
    this.world.after(ms, () => {});
  }

  die(): void {
    this.dead = true;
    this.#mourn();
  }

  /** Hands something to the process: never if it is dead, and after the thaw if it is frozen. */
  deliver(hand: () => void): void {
    if (this.dead) return;
    if (!this.frozen) return hand();
    this.world.clock.setTimeout(() => this.deliver(hand), this.#frozenUntil - this.world.clock.elapsed);
  }

  /** Carries an event to the process. A delay reorders it. `lost` is among the faults only if the port allows it. */
  hint(topic: string, faults: readonly Fault[], hand: () => void): void {
    const { world } = this;
    const { fault, first } = world.fate(`${this.name} ${topic}`, faults);
    const deliver = () => this.deliver(hand);
    if (fault === 'slow' || fault === 'repeated') world.after(Math.ceil(first * SLOWEST_MS), deliver);
    if (fault === undefined || fault === 'repeated') world.clock.setTimeout(deliver, Math.floor(first * 4));
  }

  /** Carries a call to a port and its answer back, or fails to. */
  call<T>(name: string, effect: () => T | Promise<T>, options: CallOptions = {}): Promise<T> {
    if (this.fuse && this.fuse.calls-- <= 0) {
      this.world.clock.setTimeout(this.fuse.burn, 0);
      this.fuse = undefined;
    }
    return new Promise((resolve, reject) => {
      if (!this.dead) this.#send(name, effect, options, resolve, reject);
    });
  }

  #send<T>(
    name: string,
    effect: () => T | Promise<T>,
    options: CallOptions,
    resolve: (answer: T) => void,
    reject: (error: unknown) => void,
  ): void {
    const { world } = this;
    const { subject = '', signal, local = false, faults = local ? LOCAL_FAULTS : FAULTS } = options;
    if (signal?.aborted) return reject(new Unavailable('the call was cancelled'));
    const call = { agent: this.name, name, subject };
    const topic = `${this.name} ${name}${subject && ` ${subject}`}`;
    world.emit('called', call);
    const { fault, first, second } = world.fate(topic, faults);

    let isAwaited = true;
    const answer = (hand: () => void) =>
      this.deliver(() => {
        isAwaited = false;
        signal?.removeEventListener('abort', cancel);
        hand();
      });
    const fail = (why: string) => answer(() => reject(new Unavailable(why)));
    // The caller goes on at once, and the request is still on its way.
    const cancel = () => fail('the call was cancelled');
    if (!local) signal?.addEventListener('abort', cancel);

    const land = async (): Promise<T> => {
      if (local && this.dead) throw new Unavailable('the process is dead');
      const stray = this.dead || !isAwaited;
      world.emit('landing', { ...call, stray });
      world.detail(this.name, () => `${name} ${subject}${stray ? ' (stray)' : ''}`);
      const result = await effect();
      world.emit('landed', call);
      return result;
    };
    const landUnheard = () => void land().catch(() => {});
    const reply = (hand: () => void) => {
      if (fault === 'lost') fail('the reply was lost');
      else if (fault === 'hung') world.after(HUNG_MS, () => fail('no reply came'));
      else if (fault === 'slow' && second >= 0.5)
        world.after(Math.ceil(first * SLOWEST_MS), () => answer(hand));
      else if (second < 0.6) answer(hand);
      else world.clock.setTimeout(() => answer(hand), Math.floor((second - 0.6) * 20));
    };
    const arrive = () =>
      void land().then(
        (result) => reply(() => resolve(result)),
        (error) => reply(() => reject(error)),
      );

    const delayMs = Math.ceil(first * SLOWEST_MS);
    if (fault === 'late' || fault === 'repeated')
      world.after(second < 0.5 ? delayMs : Math.ceil(first * 200), landUnheard);
    if (fault === 'failed' || fault === 'late') world.clock.setTimeout(() => fail('the call failed'), 0);
    else if (fault === 'slow' && second < 0.5) world.after(delayMs, arrive);
    else world.clock.setTimeout(arrive, Math.floor(first * (local ? 3 : 8)));
  }
}
