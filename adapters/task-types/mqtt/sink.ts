import { LRUCache } from 'lru-cache';
import { bytesOf } from '../../../actors/ports/files.ts';
import type { BuiltInType, WholeStepRun } from '../../../actors/ports/task-types.ts';
import { messageOf, Postponed, Refused } from '../../../machines/kit/errors.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';
import { parseUri } from '../../../machines/pipelines/values/uri.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';
import { requiredOption } from '../context.ts';
import { BUSY, brokerOf, type BrokerConnection, codeOf, waitFor } from './connection.ts';
import { Pool } from './pool.ts';
import { topicFrom } from './topics.ts';

/** A message is held whole in memory, here and in the broker. */
const LARGEST_MIB = 32;
/** A broker may hang up because of this very message, as one of 3.1.1 does at one that is too large. */
const MOST_HANG_UPS = 12;

export function mqttSink(): BuiltInType {
  const pool = new Pool();
  /** By snapshot, how many of its values the broker has. A link that often breaks thus still gets a batch through. */
  const sent = new LRUCache<string, number>({ max: 1000 });
  return {
    kind: 'step',
    async run(run) {
      const { snapshotId, inputs, files, signal } = run;
      const messages: { topic: string; value: ValueRef }[] = [];
      for (const value of Object.values(inputs).flat())
        messages.push({ topic: await topicOf(run, value), value });
      await pool.use(run, async (connection) => {
        for (const [index, { topic, value }] of messages.entries()) {
          if (index < (sent.get(snapshotId) ?? 0)) continue;
          await send(run, connection, topic, await bytesOf(files.read(value.uri, signal)));
          sent.set(snapshotId, index + 1);
        }
      });
      sent.delete(snapshotId);
    },
  };
}

/** Refuses a value that cannot be a message. */
async function topicOf(run: WholeStepRun, value: ValueRef): Promise<string> {
  const payload = parseUri(value.uri);
  if (payload.scheme === 'koalja-file' && payload.isDir)
    throw new Refused(`MQTTSink sends files, but the value ${value.id} is a folder`);
  if (value.size > LARGEST_MIB * 2 ** 20)
    throw new Refused(`the value ${value.id} is larger than MQTTSink's limit of ${LARGEST_MIB} MiB`);
  return topicFrom(await run.renderPieces(requiredOption(run, 'topic'), 'text', value));
}

async function send(
  { options, signal }: WholeStepRun,
  connection: BrokerConnection,
  topic: string,
  bytes: Uint8Array,
): Promise<void> {
  const { client, ended, granted, inFlight } = connection;
  if (ended.aborted) throw waitFor(options, messageOf(ended.reason));
  const settings = { qos: Number(options.qos || 1) as 0 | 1 | 2, retain: options.retain === 'true' };
  // No value is at fault, and all that are queued would be set aside in turn.
  if (settings.qos > (granted.maximumQoS ?? 2))
    throw waitFor(options, `it takes no qos above ${granted.maximumQoS}; lower the option "qos"`);
  if (settings.retain && granted.retainAvailable === false)
    throw waitFor(options, 'it retains no messages; remove the option "retain"');
  const payload = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  try {
    const sending = inFlight.take(1, () => {
      for (const each of [signal, ended]) each.throwIfAborted();
      return orAbort(client.publishAsync(topic, payload, settings), ended);
    });
    await orAbort(sending, signal);
  } catch (error) {
    signal.throwIfAborted();
    const cause = messageOf(error).replace(/^Publish (error|refused): /, '');
    const outage = waitFor(options, cause);
    if (BUSY.includes(Number(codeOf(error)))) throw outage;
    // The topic as written, since the rendered one may hold a secret.
    const message = `the message to ${JSON.stringify(options.topic)}`;
    if (!ended.aborted) throw new Refused(`${brokerOf(options)} refuses ${message}: ${cause}`);
    throw new Postponed(
      `${brokerOf(options)} did not take ${message}: ${cause}`,
      outage.waitMs,
      MOST_HANG_UPS,
    );
  }
}
