import { isoTime } from '../../../machines/kit/iso-time.ts';
import type { PipelineSettings } from '../../../machines/pipelines/settings.ts';
import type { Produced, Result } from '../../../machines/pipelines/task/ledger.ts';
import type { RunRecord } from '../../../machines/pipelines/values/value.ts';
import type { Environment } from '../../ports/environment.ts';
import type { Files } from '../../ports/files.ts';

/** More values than this never ride in a ledger. */
const INLINE_VALUES = 8;

export interface ResultDeps {
  readonly files: Files;
  readonly environment: Environment;
  readonly settings: PipelineSettings;
  /** Results under way, whose payloads no ledger names yet. */
  readonly building: Set<ResultBuilder>;
}

export function timestamp({ environment }: Pick<ResultDeps, 'environment'>): string {
  return isoTime(environment.now());
}

/** Gathers the values of one run in bounded memory. Call `close` whether or not it was finished. */
export class ResultBuilder {
  readonly pages: { uri: string; count: number }[] = [];
  values: Produced[] = [];
  #count = 0;
  #paging: Promise<void> = Promise.resolve();
  readonly #deps: ResultDeps;

  constructor(deps: ResultDeps) {
    this.#deps = deps;
    deps.building.add(this);
  }

  /** Gives the index of the first of them. */
  async add(produced: readonly Produced[]): Promise<number> {
    const first = this.#count;
    this.#count += produced.length;
    for (const each of produced) this.values.push(each);
    await this.#pageDownTo(this.#deps.settings.batchSize);
    return first;
  }

  async finish(run: RunRecord): Promise<Result> {
    await this.#pageDownTo(INLINE_VALUES);
    return {
      kind: 'succeeded',
      pages: this.pages,
      values: this.values,
      run,
      storedAt: timestamp(this.#deps),
    };
  }

  close(): void {
    this.#deps.building.delete(this);
  }

  /** One at a time, so that pages keep the order of the values. After a failure every later call fails too. */
  #pageDownTo(most: number): Promise<void> {
    if (this.values.length <= most) return this.#paging;
    this.#paging = this.#paging.then(async () => {
      while (this.values.length > most) {
        const page = this.values.slice(0, this.#deps.settings.batchSize);
        const { uri } = await this.#deps.files.put([new TextEncoder().encode(JSON.stringify(page))]);
        this.pages.push({ uri, count: page.length });
        this.values = this.values.slice(page.length);
      }
    });
    return this.#paging;
  }
}
