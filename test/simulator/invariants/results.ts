import { outputsOf } from '../manifests.ts';
import { PIPELINE, type TaskShape } from '../scenario.ts';
import { chokesOn, resultOf, type Texts } from '../workloads.ts';
import type { Violation } from '../world.ts';
import type { Invariant } from './invariant.ts';
import { type Ending, flawInGroups, type Seen, sortsByItself } from './groups.ts';
import { storedLedger } from './journal.ts';
import { type Cut, mayFollow } from './policies.ts';

const keyOf = (cut: Cut) => JSON.stringify(Object.entries(cut).sort());
const ONCE = 'each snapshot is published or set aside exactly once, in order';
const TRUE = 'a result is whole, and was made from the values that it names';

/** Listens where any client could: to the values that NATS announces, and to the snapshots set aside. */
export const exactlyOnce: Invariant = ({ world, user, devices, workloads }) => {
  const { pipeline, fleet } = world.scenario;
  if (!pipeline) return {};
  const texts = new Map<string, string>();
  const streams = new Map<string, Seen[]>(
    [...pipeline.drops, ...pipeline.tasks.map(({ name }) => name)].map((name) => [name, []]),
  );
  const endings = new Map(pipeline.tasks.map(({ name }) => [name, new Map<number, Ending>()]));
  const idsOf = (task: string) => (streams.get(task) ?? []).map(({ id }) => id);
  const textsIn = (cut: Cut): Texts =>
    Object.fromEntries(
      Object.entries(cut).map(([name, ids]) => [name, ids.map((id) => texts.get(id) ?? '?')]),
    );

  function endingOf(task: string, number: number, inputs: Cut): Ending {
    const ending = endings.get(task)?.get(number) ?? { inputs, made: {} };
    endings.get(task)?.set(number, ending);
    if (keyOf(ending.inputs) !== keyOf(inputs))
      world.violate(TRUE, `snapshot ${number} of ${task} has two sets of inputs`);
    return ending;
  }

  world.nats.subscribers.add({
    pattern: 'troupe.out.>',
    deliver({ bytes }) {
      const { id, task, output, uri, inputs, keys, time } = JSON.parse(Buffer.from(bytes).toString());
      const payload = world.payload(uri);
      const text = Buffer.from(payload ?? []).toString();
      // An executor's result ends in the number of its run, which only a cache hit repeats.
      const isReused =
        pipeline.tasks.some(({ name, cache }) => name === task && cache) &&
        output === 'out' &&
        streams.get(task)?.some((earlier) => earlier.text === text);
      world.note(
        'nats',
        `${task}/${output} gets ${id} ${JSON.stringify(text)}${isReused ? ' from the cache' : ''}`,
      );
      if (!payload)
        world.violate('no payload that is needed is removed', `${id} was published without its payload`);
      if (texts.has(id)) world.violate(ONCE, `${id} was published twice`);
      texts.set(id, text);
      if (output === 'out') streams.get(task)?.push({ id, text, inputs, key: keys?.k, time });
      const number = Number(/-s(\d+)/.exec(id)?.[1]);
      if (number) (endingOf(task, number, inputs).made[output] ??= []).push(text);
    },
  });

  // A snapshot that gives no value shows only in the journal.
  world.on('landed', ({ name }) => {
    for (const { name: task } of name === 'nats.journal.append' && pipeline.grouping ? pipeline.tasks : []) {
      for (const { number, inputs, outcome, absent } of storedLedger(world, task)?.open ?? []) {
        if (!absent && !(outcome?.kind === 'succeeded' && outcome.values.length + outcome.pages.length === 0))
          continue;
        const ids = Object.entries(inputs).map(([input, values]) => [input, values.map(({ id }) => id)]);
        endingOf(task, number, Object.fromEntries(ids)).isVoid = absent !== undefined;
      }
    }
  });

  world.on('landed', ({ name }) => {
    if (name !== 'nats.shelf.put') return;
    for (const { task, stored } of world.nats.tasks()) {
      for (const [id, json] of stored.setAside) {
        const inputs = Object.entries<any>(JSON.parse(json).inputs).map(([input, values]) => [
          input,
          values.map((value) => value.id),
        ]);
        const ending = endingOf(task, Number(id.split('-')[1]), Object.fromEntries(inputs));
        Object.assign(ending, { setAside: id, unmatched: JSON.parse(json).unmatched });
      }
    }
  });

  function flawInDrop(drop: string): string | undefined {
    const pushes = user.pushes.filter(({ to }) => to === drop);
    const ids = idsOf(drop);
    for (const { id = '', text, after } of pushes) {
      if (texts.get(id) !== text)
        return `the push of ${JSON.stringify(text)} to ${drop} (${id || 'unanswered'}) is not published`;
      if (after.some((earlier) => ids.indexOf(earlier.id ?? '') >= ids.indexOf(id)))
        return `${id} overtook an earlier push`;
    }
    const isExact = ids.length === pushes.length && new Set(pushes.map(({ id }) => id)).size === ids.length;
    return isExact ? undefined : `${pushes.length} pushes to ${drop} became ${ids.length} values`;
  }

  function flawInResult(shape: TaskShape, { inputs, made, setAside }: Ending): string | undefined {
    if (setAside) return Object.keys(made).length > 0 ? 'was both published and set aside' : undefined;
    if (chokesOn(shape, textsIn(inputs))) return 'was published although no run of it can succeed';
    const run = shape.kind === 'split' ? '' : /@\d+$/.exec(Object.values(made)[0]?.[0] ?? '')?.[0];
    const expected = JSON.stringify(resultOf(shape, textsIn(inputs)).map((text) => `${text}${run}`));
    const wrong = outputsOf(shape).find(({ name }) => JSON.stringify(made[name] ?? []) !== expected);
    return wrong && `has ${JSON.stringify(made[wrong.name] ?? [])} on ${wrong.name}, not ${expected}`;
  }

  function flawInTask(shape: TaskShape): Violation | undefined {
    const { name, kind, from } = shape;
    const links = from.map(idsOf);
    const isSorted = sortsByItself(shape, pipeline?.tasks ?? []);
    const cuts: Cut[] = [];
    const firsts: Ending[] = [];
    const owed: string[] = [];
    const ended = [...(endings.get(name) ?? [])].sort(([a], [b]) => a - b);
    for (const [index, [number, ending]] of ended.entries()) {
      const broken = (invariant: string, what: string) => ({
        invariant,
        detail: `snapshot ${index + 1} of ${name} ${what}`,
      });
      if (number !== index + 1) return broken(ONCE, 'is missing');
      const key = keyOf(ending.inputs);
      if (ending.isVoid) continue;
      const next = isSorted ? [] : mayFollow(kind, cuts, links).map(keyOf);
      if (next.includes(key)) cuts.push(ending.inputs);
      else if (owed.includes(key)) owed.splice(owed.indexOf(key), 1);
      else if (isSorted) firsts.push(ending);
      else return broken(ONCE, `was made of ${key}, where ${next.join(' or ') || 'none'} was due`);
      const flaw = flawInResult(shape, ending);
      if (flaw) return broken(TRUE, flaw);
      // A value whose partner will not come waits again after a retry. Any other is set aside again.
      if (ending.setAside && user.retried.has(ending.setAside) && !(ending.unmatched && kind === 'join'))
        owed.push(key);
    }
    const misgrouped =
      isSorted &&
      flawInGroups(shape, firsts, {
        tasks: pipeline?.tasks ?? [],
        streams,
        endings,
        user,
        groups: storedLedger(world, name)?.held?.groups ?? 0,
      });
    if (misgrouped) return misgrouped;
    const [due] = [...(isSorted ? [] : mayFollow(kind, cuts, links).map(keyOf)), ...owed];
    return due === undefined ? undefined : { invariant: ONCE, detail: `${name} has no result for ${due}` };
  }

  /** Under `Restart` the newest value is served, unless its runs failed. */
  function flawInServer({ name, from }: TaskShape): Violation | undefined {
    const newest = streams.get(from[0] ?? '')?.at(-1);
    const served = devices
      .filter(({ lost }) => !lost)
      .flatMap(({ engine }) => engine.running({ 'troupe.task': name }))
      .map((workload) => workloads.given.get(workload)?.a?.[0]);
    const ended = [...(endings.get(name)?.values() ?? [])];
    const isFree =
      newest === undefined ||
      ended.some(({ inputs, setAside = '' }) => inputs.a?.[0] === newest.id || user.retried.has(setAside));
    if (served.length <= (fleet ? 1 : devices.length) && (isFree || served.includes(newest.text)))
      return undefined;
    return {
      invariant: 'a Restart task serves its newest value',
      detail: `${name} serves ${JSON.stringify(served)}, and the newest is ${newest?.id}`,
    };
  }

  return {
    atRest() {
      const detail = pipeline.drops.map(flawInDrop).find(Boolean);
      if (detail) return { invariant: 'each push is published exactly once, in order', detail };
      return pipeline.tasks
        .map((shape) => (shape.kind === 'server' ? flawInServer(shape) : flawInTask(shape)))
        .find(Boolean);
    },

    async inspect() {
      if (devices.length > 1 && !fleet) return;
      const { pipelines = [] } = (await devices[0]?.agent?.control.status({})) ?? {};
      for (const { name, kind } of pipeline.tasks) {
        const told = pipelines
          .find((each) => each.name === PIPELINE)
          ?.tasks.find((task) => task.name === name)?.published;
        const seen = [...(endings.get(name)?.values() ?? [])].filter(
          ({ setAside, isVoid }) => !setAside && !isVoid,
        ).length;
        if (kind !== 'server' && told !== seen)
          world.violate(
            'status tells the truth',
            `${name} published ${seen} snapshots, and status says ${told}`,
          );
      }
    },
  };
};
