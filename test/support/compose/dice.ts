/** Seeded choices for the generator of projects, and the YAML that it writes. */
export class Dice {
  #state: number;
  /** The chance that a choice is one which Compose should refuse. Most projects have none. */
  readonly #faultiness: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1);
    this.#faultiness = this.chance(0.4) ? 0.03 : 0;
  }

  below(limit: number): number {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) % limit;
  }

  chance(share: number): boolean {
    return this.below(10_000) < share * 10_000;
  }

  fault(): boolean {
    return this.chance(this.#faultiness);
  }

  pick<Value>(good: readonly Value[], bad: readonly Value[] = []): Value {
    const from = bad.length > 0 && this.fault() ? bad : good;
    return from[this.below(from.length)] as Value;
  }

  /** From one to `most`. */
  times<Value>(most: number, make: () => Value): Value[] {
    return Array.from({ length: 1 + this.below(most) }, make);
  }

  /** From one to `most` different ones, as far as there are any. */
  some<Value>(most: number, good: readonly Value[], bad: readonly Value[] = []): Value[] {
    return good.length === 0 ? [] : [...new Set(this.times(most, () => this.pick(good, bad)))];
  }

  /** Each key by chance. */
  fields(share: number, makers: Record<string, () => unknown>): Record<string, any> {
    return Object.fromEntries(
      Object.entries(makers).flatMap(([key, make]) => (this.chance(share) ? [[key, make()]] : [])),
    );
  }
}

/** YAML that is written as it is. */
export class Raw {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export const raw = (text: string): Raw => new Raw(text);
export const raws = (words: string): Raw[] => words.split(' ').map(raw);

export function flow(value: unknown): string {
  if (value instanceof Raw) return value.text;
  if (Array.isArray(value)) return `[${value.map(flow).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, field]) => `${key}: ${flow(field)}`)
    .join(', ')}}`;
}

/** Block style down to a service's keys. */
export function yaml(map: object, depth = 0): string {
  const lines = Object.entries(map).map(([key, value]) => {
    const nested = depth < 2 && value?.constructor === Object && Object.keys(value).length > 0;
    return `${'  '.repeat(depth)}${key}:${nested ? `\n${yaml(value, depth + 1)}` : ` ${flow(value)}\n`}`;
  });
  return lines.join('');
}
