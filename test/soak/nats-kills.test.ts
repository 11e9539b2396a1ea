import { suite } from '../support/suite.ts';
import { workThroughKills } from '../support/nats/kills.ts';

const kills = Number(process.env.KILLS ?? 300);
const test = suite('JetStream under kill -9', { needs: ['nats'], timeoutMs: 60_000 + kills * 3000 });

test(`nothing is lost or doubled in ${kills} kills`, async (context) => {
  console.log(await workThroughKills(context, kills));
});

test.run();
