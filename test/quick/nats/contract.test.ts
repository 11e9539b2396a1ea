import { linksContract } from '../../contracts/links.ts';
import { worldOn } from '../../support/nats/set-ups.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';

const test = suite('links on JetStream', { needs: ['nats'] });

linksContract(test, async (context) => worldOn(context, await startNats(context)));

test.run();
