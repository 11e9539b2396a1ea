import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'nats';
import * as assert from 'uvu/assert';
import { startNats } from '../../support/rig.ts';
import type { Scope } from '../../support/suite.ts';
import { indexes } from '../line-counts.ts';
import { perSecond } from '../measure.ts';
import { awaitValues } from '../publications.ts';
import { sendNumbers } from '../small-values.ts';

/** A server with a stream for each of these subjects, and a client of it. */
export async function startStreams(scope: Scope, names: string[], sync = false) {
  const { url } = await startNats(scope, {
    program: 'nats-server-2.10',
    config: sync ? 'jetstream { sync_interval: always }' : '',
  });
  const client = await connect({ servers: url });
  scope.defer(() => client.close());
  const { streams } = await client.jetstreamManager();
  for (const name of names) await streams.add({ name, subjects: [name] });
  return { url, client, streams };
}

/** The bare side of a row of small values, in values a second. */
export async function bareValues(scope: Scope, count: number, mode: 'each' | 'batched', sync = false) {
  const { url, client, streams } = await startStreams(scope, ['in', 'results'], sync);
  const consumer = fork(new URL('consumer.ts', import.meta.url), [url, mode]);
  scope.defer(() => consumer.kill('SIGKILL'));
  await once(consumer, 'message');

  return async (round: number) => {
    const { all } = await awaitValues(client, 'bare', count);
    const rate = await perSecond(count, () =>
      Promise.all([sendNumbers(client, 'in', count, round * count), all]),
    );
    const { first_seq: first, messages } = (await streams.info('results')).state;
    const groups = await Promise.all(
      indexes(messages).map((index) => streams.getMessage('results', { seq: first + index })),
    );
    assert.is(groups.flatMap((group) => group.json<string[]>()).join(), indexes(count).join());
    await streams.purge('results');
    return rate;
  };
}
