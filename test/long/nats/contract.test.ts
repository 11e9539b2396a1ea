import { type LinksWorld, linksContract } from '../../contracts/links.ts';
import { accountWith, NEWEST, OLDEST, startHubAndLeaf, worldOn } from '../../support/nats/set-ups.ts';
import { startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';

const LIMITS = 'max_mem: 0, max_streams: 40, max_consumers: 2, max_bytes_required: true';

const SET_UPS: Record<string, (scope: Scope, program: string) => Promise<LinksWorld>> = {
  alone: async (scope, program) => worldOn(scope, await startNats(scope, { program })),
  async 'behind a leaf node with a domain'(scope, program) {
    const { leaf, joined } = await startHubAndLeaf(scope, program);
    return worldOn(scope, leaf, joined);
  },
  async 'in an account with limits'(scope, program) {
    // The oldest server is refused if it limits storage.
    const config = accountWith(program === OLDEST ? LIMITS : `${LIMITS}, max_file: 64MB`);
    return worldOn(scope, await startNats(scope, { program, config }));
  },
};

for (const program of [OLDEST, NEWEST]) {
  for (const [name, setUp] of Object.entries(SET_UPS)) {
    const test = suite(`links on ${program} ${name}`, { needs: [program] });
    linksContract(test, (context) => setUp(context, program));
    test.run();
  }
}
