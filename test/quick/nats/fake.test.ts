import * as assert from 'uvu/assert';
import { FakeNats, fakeLinks } from '../../../adapters/memory/links.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { linksContract } from '../../contracts/links.ts';
import { openOne, rejects } from '../../contracts/links-samples.ts';
import { suite } from '../../support/suite.ts';

const test = suite('links in memory');

linksContract(test, async () => {
  const nats = new FakeNats();
  return {
    agent: () => fakeLinks(nats),
    send: async (subject, bytes, headers) => assert.ok(nats.publish(subject, bytes, { headers })),
    beginOutage: async () => void (nats.outage = true),
    endOutage: async () => void (nats.outage = false),
  };
});

test('an answer can be lost after its call took effect', async () => {
  const nats = new FakeNats();
  const { journal } = await openOne(fakeLinks(nats));
  nats.around = (call, effect) => {
    const answer = effect();
    if (call === 'journal.append') throw new Unavailable('lost');
    return answer;
  };
  await rejects(journal.append('me', 0, 'state'), Unavailable);
  assert.equal(await journal.latest(), { revision: 1, state: 'state' });
});

test.run();
