import { suite } from '../support/suite.ts';
import { countedByTroupe } from './line-counts.ts';
import { compare, LONG, sized } from './measure.ts';
import { startQueries } from './small-values.ts';

const test = suite('the cost of flushing', { needs: ['nats'], ...LONG });

test('flushed-files', async (context) => {
  const side = (sync: boolean) => countedByTroupe(context, sized(1000), 'process', true, sync);
  await compare('flushed-files', { troupe: await side(true), peer: await side(false) });
});

test('flushed-values', async (context) => {
  const count = sized(10_000);
  async function side(sync: boolean) {
    const { timeValues } = await startQueries(context, { sync });
    return async () => (1000 * count) / (await timeValues(count));
  }
  await compare('flushed-values', { troupe: await side(true), peer: await side(false) });
});

test.run();
