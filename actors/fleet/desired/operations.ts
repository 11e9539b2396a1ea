import { type FleetEntry, pipelineEntry } from '../../../machines/fleet/records.ts';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import type { Declared } from '../../ports/desired.ts';
import { change, type Editor, keepsChanging, MOST_DRAFTS } from './editor.ts';
import { revise } from './revise.ts';
import { applicationKey } from './versions.ts';

type Named = Pick<FleetEntry, 'key' | 'kind' | 'name'>;

/** What devices have kept of a desired state that was lost. */
async function strays({ roster, desired }: Editor, name: string, signal?: AbortSignal): Promise<Named[]> {
  await roster.refresh(signal);
  const errors = roster.devices().flatMap((device) => device.errors);
  const all: Named[] = [
    { kind: 'Application', name, key: applicationKey(name) },
    { kind: 'Pipeline', name, key: `pipeline/${name.toLowerCase()}` },
  ];
  return all.filter(({ key }) =>
    errors.some((error) => error.startsWith(`fleet:${desired.store.name}/${key}: `)),
  );
}

export async function deleteFromFleet(
  editor: Editor,
  name: string,
  purge: boolean,
  signal?: AbortSignal,
): Promise<{ deleted: Declared[]; purged: boolean }> {
  const { links, desired } = editor;
  const fleet = desired.store.name;
  const { answer: deleted } = await change<Declared[]>(editor, signal, async (state, drafting) => {
    const known = [...state.entries, ...state.rollouts.map(({ candidate }) => candidate)].filter(
      (entry) => entry.name === name,
    );
    const named = new Map(
      (known.length > 0 ? known : await strays(editor, name, signal)).map((each) => [each.key, each]),
    );
    if (named.size === 0) return { answer: [] };
    const { next, opened, problems } = await revise(drafting, state, { removed: [...named.keys()] });
    const broken = problems.find(({ severity }) => severity === 'error');
    if (broken) throw new Refused(`${name} cannot go, because of ${broken.document}: ${broken.message}`);
    return { next, opened, answer: [...named.values()].map(({ kind }) => ({ kind, name })) };
  });
  const purged = purge && (await links.find(name, signal))?.spec.fleet?.name === fleet;
  if (purged) await links.purge(name, signal);
  if (deleted.length > 0 || purged) return { deleted, purged };
  throw new NotFound(
    `the fleet has nothing named "${name}"; "troupe status --fleet ${fleet}" lists what it has`,
  );
}

/** It needs no key. A restart gives the pipeline a new revision, for which every agent starts its tasks afresh. */
export async function operateOnFleet(
  editor: Editor,
  name: string,
  verb: 'stop' | 'start' | 'restart',
): Promise<void> {
  const { desired } = editor;
  for (let attempt = 0; attempt < MOST_DRAFTS; attempt++) {
    const { revision: slot, item: state, signed } = await desired.read();
    const entry = pipelineEntry(state, name);
    if (!state || !entry) throw new NotFound(`the fleet has no pipeline named ${JSON.stringify(name)}`);
    if (!signed)
      throw new Refused(
        `the fleet's desired state is not signed yet: first run "troupe apply --fleet ${state.fleet}" where its key is to be`,
      );
    const revision = state.revision + 1;
    const order = {
      name,
      stopped: verb === 'stop',
      revision: verb === 'restart' ? revision : entry.revision,
    };
    const pipelines = [...(signed.orders?.pipelines.filter((each) => each.name !== name) ?? []), order];
    if (await desired.swap(slot, { ...signed, orders: { revision, pipelines } })) return;
  }
  throw keepsChanging(editor);
}
