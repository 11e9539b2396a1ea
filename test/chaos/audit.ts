import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { TestAgent } from '../support/agent.ts';
import { engineClient } from './faults.ts';
import { owed, PIPELINE, resultOf, type Seen } from './subject.ts';

const FAILURES_KEPT = 5;

export interface Differences {
  lost: string[];
  duplicated: string[];
  outOfOrder: string[];
  /** With a payload or parents that nothing calls for. */
  wrong: string[];
}

/** `expected` holds each entry once. */
export function differences(expected: readonly string[], actual: readonly string[]): Differences {
  const places = new Map(expected.map((entry, place) => [entry, place]));
  const found: Differences = { lost: [], duplicated: [], outOfOrder: [], wrong: [] };
  const met = new Set<string>();
  let furthest = -1;
  for (const entry of actual) {
    const place = places.get(entry);
    if (place === undefined) found.wrong.push(entry);
    else if (met.has(entry)) found.duplicated.push(entry);
    else if (place < furthest) found.outOfOrder.push(entry);
    else furthest = place;
    met.add(entry);
  }
  found.lost = expected.filter((entry) => !met.has(entry));
  return found;
}

async function valuesOf(agent: TestAgent, task: string) {
  const values: any[] = [];
  for await (const value of agent.control.values({ of: { pipeline: PIPELINE, task, output: 'out' } }))
    values.push({ ...value, body: await text(agent.control.read({ id: value.id })) });
  return values;
}

/** The files of the sink's folder, each as its name and content. */
export function filesIn(sink: string): string[] {
  const names = existsSync(sink) ? readdirSync(sink).filter((name) => !name.startsWith('.')) : [];
  return names.map((name) => `save ${name} ${readFileSync(join(sink, name), 'utf8')}`);
}

/** `listings` are the sink's folder at several moments, and at the end. Each must hold the first files, and the last all. */
export function auditSink(values: readonly Seen[], listings: readonly string[][]): Differences {
  const expected = values.map(({ id, body }) => `save ${id} ${body}`);
  const last = listings.at(-1) ?? [];
  const early = (files: string[]) => files.filter((file) => expected.indexOf(file) >= files.length);
  return {
    lost: expected.filter((file) => !last.includes(file)),
    duplicated: last.filter((file) => last.some((other) => other < file && bodyOf(other) === bodyOf(file))),
    outOfOrder: listings.flatMap(early),
    wrong: listings.flat().filter((file) => !expected.includes(file)),
  };
}

const bodyOf = (file: string) => file.split(' ')[2];

/** Holds every output, with its order, payloads and parents, against what the accepted uploads must give. */
export async function audit(
  agent: TestAgent,
  accepted: Record<string, Seen[]>,
  listings: readonly string[][],
) {
  const published: Record<string, any[]> = {};
  const expected: string[] = [];
  const actual: string[] = [];
  for (const [task, uploads] of Object.entries(accepted)) {
    published[task] = await valuesOf(agent, task);
    const entry = ({ id, body }: Seen) => `${task} ${id} ${body}`;
    expected.push(...uploads.map(entry));
    actual.push(...published[task].map(entry));
  }
  // The gather's audit covers its parts.
  published.scatter = await valuesOf(agent, 'scatter');
  for (const [task, snapshotsOf] of Object.entries(owed)) {
    published[task] = await valuesOf(agent, task);
    const entry = (parents: object, body: string) => `${task} ${JSON.stringify(parents)} ${body}`;
    for (const snapshot of snapshotsOf(published)) {
      const parents = Object.entries(snapshot).map(([input, values]) => [input, values.map(({ id }) => id)]);
      expected.push(entry(Object.fromEntries(parents), resultOf(task, snapshot)));
    }
    actual.push(...published[task].map(({ inputs, body }) => entry(inputs, body)));
  }
  const found = differences(expected, actual);
  for (const [kind, files] of Object.entries(auditSink(published.join, listings))) found[kind].push(...files);
  return { published, values: actual.length, ...found };
}

/** Work folders, half-stored payloads, and containers other than each task's kept failures. */
export async function leftovers(agents: readonly TestAgent[], store: 'files' | 'cache'): Promise<string[]> {
  const left = agents.flatMap(({ stateDir }) =>
    ['work', 'incoming', 'leftovers'].flatMap((folder) => {
      const path = join(stateDir, store, folder);
      return existsSync(path) ? readdirSync(path).map((name) => `${folder}/${name}`) : [];
    }),
  );
  const failures = new Map<string, number>();
  for (const { Names, Labels, Status } of await engineClient.listContainers({ all: true })) {
    const task = `${Labels['troupe.agent']} ${Labels['troupe.task']}`;
    const failed = /^Exited \([1-9]/.test(Status);
    if (failed) failures.set(task, (failures.get(task) ?? 0) + 1);
    if (!failed || (failures.get(task) ?? 0) > FAILURES_KEPT) left.push(`${Names[0]}: ${Status}`);
  }
  return left;
}
