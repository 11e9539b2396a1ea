import type { NatsNode } from '../rig-nats.ts';

/** By stream, the last sequence of each node's copy, in the order of the nodes. */
export async function copiesOn(nodes: readonly NatsNode[]): Promise<Map<string, number[]>> {
  const copies = new Map<string, number[]>();
  for (const page of await Promise.all(nodes.map((node) => node.monitor('jsz?accounts=true&streams=true')))) {
    for (const { name, state } of page.account_details.flatMap((account) => account.stream_detail ?? []))
      copies.set(name, [...(copies.get(name) ?? []), state.last_seq]);
  }
  return copies;
}

/** The streams that some node lacks, and the logs and journals whose copies differ in length. */
export async function unevenStreams(nodes: readonly NatsNode[]): Promise<string[]> {
  return [...(await copiesOn(nodes))].flatMap(([name, lasts]) => {
    // Leases and reports are written all the time.
    const isEven = name.startsWith('KV_') || new Set(lasts).size === 1;
    return lasts.length === nodes.length && isEven ? [] : `${name}: ${lasts.join(', ')}`;
  });
}
