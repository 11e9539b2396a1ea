/** The process of `bareValues`. It reads small values, and stores and announces their results in groups. */
import { loadJq } from 'jq-wasm';
import { AckPolicy, connect } from 'nats';
import { executing } from './chart.ts';

const [servers, mode] = process.argv.slice(2);
const client = await connect({ servers });
const stream = client.jetstream();
const jq = await loadJq();

const querying = {
  each: (texts: string[]) => texts.map((text) => String(JSON.parse(text).n)),
  batched: (texts: string[]) => jq.raw(texts.join('\n'), '.n', ['-c']).stdout.trim().split('\n'),
}[mode];

async function publish(texts: string[]): Promise<void> {
  const ends = mode === 'each' ? texts.map(executing) : [executing()];
  const results = querying!(texts);
  await stream.publish('results', JSON.stringify(results));
  for (const result of results) client.publish('troupe.out.bare.work.out', JSON.stringify({ result }));
  for (const end of ends) end();
}

await (await client.jetstreamManager()).consumers.add('in', { name: 'bare', ack_policy: AckPolicy.None });
let waiting: string[] = [];
let turn = Promise.resolve();
await (await stream.consumers.get('in', 'bare')).consume({
  max_messages: 2000,
  callback(message) {
    if (waiting.push(message.string()) > 1) return;
    turn = turn.then(() => {
      const texts = waiting;
      waiting = [];
      return publish(texts);
    });
  },
});
process.send?.('ready');
