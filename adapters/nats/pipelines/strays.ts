/** Streams that have outlived their pipeline's record, as a power cut or damage to that record can leave them. */
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { NatsConnection } from '../client/connection.ts';
import { hintOf, newKey } from '../streams/layout.ts';
import { Stream } from '../streams/stream.ts';
import type { TaskKeys } from './task-streams.ts';

interface Stray {
  readonly key: string;
  readonly kind: string;
  readonly task: string;
  readonly output?: string;
}

interface Page {
  readonly total?: number;
  readonly streams?: readonly string[] | null;
  readonly error?: { readonly description: string };
}

async function streamNames(connection: NatsConnection, signal?: AbortSignal): Promise<string[]> {
  const session = await connection.session(signal);
  const names: string[] = [];
  for (;;) {
    const body = Buffer.from(JSON.stringify({ offset: names.length }));
    const reply = await connection.request(session, '$JS.API.STREAM.NAMES', body, undefined, signal);
    const { total = 0, streams, error } = reply.json<Page>();
    if (error) throw new Unavailable(`NATS does not list its streams: ${error.description}`);
    names.push(...(streams ?? []));
    if (!streams?.length || names.length >= total) return names;
  }
}

/** A stream's name only hints at whose it is. Its description says. */
async function straysOf(
  connection: NatsConnection,
  pipeline: string,
  known: ReadonlySet<string>,
  signal?: AbortSignal,
): Promise<Stray[]> {
  const strays: Stray[] = [];
  for (const name of await streamNames(connection, signal)) {
    const [, hint, key = ''] = /^troupe_([^_]*)_.+_([0-9a-z]{10})$/.exec(name) ?? [];
    if (hint !== hintOf(pipeline) || known.has(key)) continue;
    const layout = { name, key, purpose: name, subject: '', config: { subjects: [] } };
    const info = await new Stream(connection, layout, { replicas: 1 }).info(signal);
    const [, kind = '', path = ''] = /: (\w+) of (.+)$/.exec(info?.config.description ?? '') ?? [];
    const [owner, task = '', output] = path.split('/');
    if (owner === pipeline) strays.push({ key, kind, task, output });
  }
  return strays;
}

/**
 * The tasks that those of a pipeline's streams belong to whose keys are not `known`. Of several lives of one task,
 * that with an inbox is first, since no other can have the task's subjects. Outputs that outlived their task's own
 * streams come under a new key.
 */
export async function strayTasks(
  connection: NatsConnection,
  pipeline: string,
  known: ReadonlySet<string>,
  signal?: AbortSignal,
): Promise<TaskKeys[]> {
  const strays = await straysOf(connection, pipeline, known, signal);
  return [...new Set(strays.map(({ task }) => task))].flatMap((name) => {
    const own = strays.filter(({ task }) => task === name);
    const outputs = own.flatMap(({ key, output }) => (output === undefined ? [] : { name: output, key }));
    const lives = own.filter(({ output }) => output === undefined);
    const keys = [...lives.filter(({ kind }) => kind === 'inbox'), ...lives].map(({ key }) => key);
    return (keys.length > 0 ? [...new Set(keys)] : [newKey()]).map((key) => ({ name, key, outputs }));
  });
}
