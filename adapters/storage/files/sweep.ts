import { Corrupt } from '../../../machines/kit/errors.ts';
import type { Cutoff, Payloads } from './payloads.ts';
import type { Workspaces } from './workspaces.ts';

/** The first 52 bits of a digest. Two that agree by chance only keep a payload longer than needed. */
function markOf(digest: string): number {
  return Number.parseInt(digest.slice(0, 13), 16);
}

/** The payloads to keep, at eight bytes each. */
class Marks {
  #marks = new Float64Array(1024);
  #count = 0;

  /** Not `parseUri`: anything that looks like a payload's URI should keep it. */
  add(uri: string): void {
    const digest = /^koalja-file:\/\/troupe\/([0-9a-f]{64})/.exec(uri)?.[1];
    if (digest === undefined) return;
    if (this.#count === this.#marks.length) {
      const larger = new Float64Array(this.#count * 2);
      larger.set(this.#marks);
      this.#marks = larger;
    }
    this.#marks[this.#count++] = markOf(digest);
  }

  /** Gives a test for the digests added so far. */
  seal(): (digest: string) => boolean {
    const sorted = this.#marks.subarray(0, this.#count).sort();
    return (digest) => {
      const mark = markOf(digest);
      let low = 0;
      for (let high = sorted.length; low < high; ) {
        const middle = (low + high) >>> 1;
        if ((sorted[middle] ?? 0) < mark) low = middle + 1;
        else high = middle;
      }
      return sorted[low] === mark;
    };
  }
}

export async function sweep(
  payloads: Payloads,
  workspaces: Workspaces,
  needed: AsyncIterable<string>,
  cutoff: Cutoff,
): Promise<{ removed: number; freedBytes: number }> {
  const marks = new Marks();
  // Before `needed`, for a run that commits meanwhile; after it, for one that starts holding meanwhile.
  await markHeld(workspaces, marks);
  for await (const uri of needed) marks.add(uri);
  await markHeld(workspaces, marks);

  const isMarked = marks.seal();
  const result = { removed: 0, freedBytes: 0 };
  for await (const name of payloads.names()) {
    const size = isMarked(name) ? undefined : await payloads.removeIfOlder(name, cutoff);
    if (size === undefined) continue;
    result.removed += 1;
    result.freedBytes += size;
  }
  return result;
}

async function markHeld(workspaces: Workspaces, marks: Marks): Promise<void> {
  for (const name of await workspaces.names()) {
    try {
      for await (const { uri } of workspaces.held(name)) marks.add(uri);
    } catch (error) {
      // A run whose list is damaged can never commit, and must not stop the disk from being freed.
      if (!(error instanceof Corrupt)) throw error;
    }
  }
}
