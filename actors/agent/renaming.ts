import type { Catalog } from '../../machines/desired/catalog.ts';
import { messageOf, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { counted } from '../../machines/pipelines/changes.ts';
import { LABEL } from '../../machines/workloads/workload.ts';
import type { Records } from '../ports/state.ts';
import type { Runtime } from '../ports/runtime.ts';

/** An agent finds its workloads by its name. Under a new one it would start each again, beside the first. */
export async function checkRenaming(
  formerName: string,
  runtimes: readonly Runtime[],
  catalog: Records<Catalog>,
  signal: AbortSignal,
): Promise<void> {
  const refusal = (cause: string): Refused =>
    new Refused(
      `this agent is named ${formerName}, and ${cause}. ` +
        `To rename it, first start it with --name ${formerName} and run "troupe down"`,
    );
  let count = 0;
  for (const runtime of runtimes) {
    try {
      count += (await runtime.list({ [LABEL.agent]: formerName }, signal)).length;
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      // A device may well have no engine.
      if ([...(await catalog.all()).values()].some(({ entries }) => entries.length > 0))
        throw refusal(`cannot tell whether anything runs under that name: ${messageOf(error)}`);
    }
  }
  if (count > 0) throw refusal(`has ${counted(count, 'workload')} under that name`);
}
