import { objectNameOf } from '../../actors/fleet/shared-files.ts';
import { SimulatedClock } from '../../adapters/memory/clock.ts';
import { fakeFiles } from '../../adapters/memory/files.ts';
import { FakeFleet } from '../../adapters/memory/fleet.ts';
import { FakeNats } from '../../adapters/memory/links.ts';
import type { Lease } from '../../machines/fleet/records.ts';
import type { Notice } from '../../machines/kit/events.ts';
import { type Random, randomFor } from './random.ts';
import { type Fault, FLEET, PIPELINE, type Scenario } from './scenario.ts';

export interface Violation {
  /** A sentence that stays the same while a scenario is shrunk. */
  readonly invariant: string;
  readonly detail: string;
}

/** A call of a port, such as `engine.start` about a workload's name. */
export interface Call {
  readonly agent: string;
  readonly name: string;
  readonly subject: string;
}

/** What invariants can listen to. */
export interface Happenings {
  /** An agent has just made this call. */
  called: Call;
  /** It is about to take effect. It is `stray` if nobody waits for this effect any more. */
  landing: Call & { readonly stray: boolean };
  landed: Call;
  reported: Notice & { readonly agent: string };
  died: { readonly agent: string };
}

const EPOCH = Date.UTC(2030, 0, 1);

/** What all agents share: time, luck, NATS and the payloads, and the record of what happened. */
export class World {
  readonly scenario: Scenario;
  readonly clock = new SimulatedClock();
  /** How far the wall clock has been stepped. Timers take no notice. */
  skewMs = 0;
  readonly now = () => EPOCH + this.clock.elapsed + this.skewMs;
  readonly nats = new FakeNats({ now: this.now });
  readonly fleet = new FakeFleet(FLEET);
  /** The one file store of agents outside a fleet. */
  readonly files = fakeFiles({ now: this.now });
  /** Whether faults strike. */
  stormy = false;
  /** When the last fault that has begun will be over. */
  disturbedUntil = 0;
  readonly struck: string[] = [];
  readonly trace: string[] = [];
  violation: Violation | undefined;
  readonly #verbose: boolean;
  readonly #topics = new Map<string, Random & { draws: number }>();
  readonly #listeners: { [Name in keyof Happenings]?: ((happening: any) => void)[] } = {};

  constructor(scenario: Scenario, verbose: boolean) {
    this.scenario = scenario;
    this.#verbose = verbose;
  }

  /** A payload's bytes, if they are where every agent can get them. */
  payload(uri: string): Uint8Array | undefined {
    const name = this.scenario.fleet && objectNameOf(uri);
    return name ? this.fleet.objects.get(name)?.bytes : this.files.peek(uri);
  }

  payloadCount(): number {
    return this.scenario.fleet ? this.fleet.objects.size : this.files.payloadCount();
  }

  /** The agent that a task's stored lease names. */
  ownerOf(task: string): string | undefined {
    const stored = this.fleet.buckets.leases.get(`${PIPELINE}/${task}`);
    return stored && (JSON.parse(stored.json) as Lease).holder.name;
  }

  random(topic: string) {
    let random = this.#topics.get(topic);
    if (!random)
      this.#topics.set(topic, (random = Object.assign(randomFor(this.scenario.seed, topic), { draws: 0 })));
    return random;
  }

  /** The luck of one call or event: a fault, if one of these strikes it, and two numbers from 0 up to 1. */
  fate(topic: string, possible: readonly Fault[]): { fault?: Fault; first: number; second: number } {
    const { faults, faultRate, only } = this.scenario;
    const random = this.random(topic);
    const [isStruck, fault, first, second] = [
      random.chance(faultRate),
      random.pick(faults),
      random.next(),
      random.next(),
    ];
    random.draws++;
    if (!this.stormy || !isStruck || !possible.includes(fault)) return { first, second };
    const name = `${topic} #${random.draws}`;
    if (only && !only.includes(name)) return { first, second };
    this.struck.push(name);
    this.note('fault', `${fault}: ${name}`);
    return { fault, first, second };
  }

  /** Ends a fault after this long. The run is not judged to be at rest before that. */
  after(ms: number, end: () => void): void {
    this.disturbedUntil = Math.max(this.disturbedUntil, this.clock.elapsed + ms);
    this.clock.setTimeout(end, ms);
  }

  note(who: string, what: string): void {
    if (this.violation) return;
    this.trace.push(`${(this.clock.elapsed / 1000).toFixed(3).padStart(8)}  ${who.padEnd(7)} ${what}`);
  }

  /** Shown only with `--verbose`. */
  detail(who: string, what: () => string): void {
    if (this.#verbose) this.note(who, what());
  }

  /** The first violation ends the run. */
  violate(invariant: string, detail: string): void {
    this.note('BROKEN', detail);
    this.violation ??= { invariant, detail };
  }

  on<Name extends keyof Happenings>(name: Name, listener: (happening: Happenings[Name]) => void): void {
    (this.#listeners[name] ??= []).push(listener);
  }

  emit<Name extends keyof Happenings>(name: Name, happening: Happenings[Name]): void {
    for (const listener of this.#listeners[name] ?? []) listener(happening);
  }
}
