import { headers } from 'nats';
import { linksContract } from '../../contracts/links.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';

const test = suite('links on JetStream', { needs: ['nats'] });

linksContract(test, async (context) => {
  const server = await startNats(context);
  return {
    agent: () => linksTo(context, server.url, { addMs: 500 }),
    async send(subject, bytes, given = {}) {
      const sent = headers();
      for (const [name, text] of Object.entries(given)) sent.set(name, text);
      await (await plainClient(context, server.url)).jetstream().publish(subject, bytes, { headers: sent });
    },
    beginOutage: () => server.kill(),
    endOutage: () => server.start(),
  };
});

test.run();
