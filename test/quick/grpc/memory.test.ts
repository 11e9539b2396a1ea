import { setImmediate as turn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import * as assert from 'uvu/assert';
import { listen } from '../../../actors/pipelines/runners/executor-calls.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite("an executor's calls");

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

test('calls of Next that come back empty leave no memory behind', async (context) => {
  let calls: any;
  const stage: any = {
    environment: { agentName: 'a', sha256: String },
    offers: new Map(),
    files: { workspace: () => ({}) },
    runtime: { agentHost: async () => '' },
    services: { listen: async (_host, _port, given) => ((calls = given), { port: 1, close() {} }) },
  };
  const order: any = { tag: 'x', plan: { pipeline: 'p', task: 't', mode: 'custom' } };
  context.defer(listen(stage, { order, port: 0 }, () => {}));
  await until(() => calls);

  async function heapAfter(count: number) {
    for (let call = 0; call < count; call++) {
      const waiting = new AbortController();
      const next = calls.next(waiting.signal);
      waiting.abort('timeout');
      await next;
    }
    await turn();
    collect();
    await turn();
    collect();
    return process.memoryUsage().heapUsed;
  }
  const before = await heapAfter(2000);
  const grown = (await heapAfter(50_000)) - before;
  assert.ok(grown < 1_000_000, `the heap grew by ${grown} bytes`);
});

test.run();
