import { digestIn } from '../../../machines/fleet/files.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { Untrusted } from '../signatures.ts';

/** A file that was named is not there: the desired state has moved on, or NATS has lost it. */
export class MissingFile extends Unavailable {}

/** A fleet's files, each fetched once and checked against its name. */
export class FleetFiles {
  readonly #fetch: (name: string, signal?: AbortSignal) => Promise<string | undefined>;
  readonly #sha256: (text: string) => string;
  readonly #known = new Map<string, string>();

  constructor(
    fetch: (name: string, signal?: AbortSignal) => Promise<string | undefined>,
    sha256: (text: string) => string,
  ) {
    this.#fetch = fetch;
    this.#sha256 = sha256;
  }

  async get(name: string, signal?: AbortSignal): Promise<string> {
    const known = this.#known.get(digestIn(name));
    if (known !== undefined) return known;
    const text = await this.#fetch(name, signal);
    if (typeof text !== 'string')
      throw new MissingFile(`the fleet's file ${name.slice(0, 12)} is missing; apply it again`);
    if (this.#sha256(text) !== digestIn(name))
      throw new Untrusted(`the fleet's file ${name.slice(0, 12)} has been altered`);
    this.#known.set(digestIn(name), text);
    return text;
  }

  /** Gives its digest. */
  learn(text: string): string {
    const digest = this.#sha256(text);
    this.#known.set(digest, text);
    return digest;
  }

  keepOnly(names: readonly string[]): void {
    const kept = new Set(names.map(digestIn));
    for (const digest of this.#known.keys()) if (!kept.has(digest)) this.#known.delete(digest);
  }
}
