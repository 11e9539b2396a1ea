import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { AgentOptions } from '../../../actors/ports/agent.ts';
import { startAgent } from '../../../index.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';
import { manifestOf } from './manifest.ts';

/** A whole agent in this process, on its private NATS. */
export async function embedded(scope: Scope, options: AgentOptions = {}) {
  const logged: string[] = [];
  const agent = await startAgent({
    stateDir: join(tempDir(scope), 'state'),
    runtime: 'process',
    sync: false,
    log: (event) => void logged.push(JSON.stringify(event)),
    ...options,
  });
  scope.defer(() => agent.stop());
  const { control } = agent;
  return {
    control,
    logged,
    async apply(name: string, tasks: object[]) {
      await control.apply({ files: [{ file: `${name}.yaml`, bytes: Buffer.from(manifestOf(name, tasks)) }] });
      await control.settled({ kind: 'Pipeline', name });
    },
    setSecret: (name: string, value: string) => control.setSecret({ name, value: Buffer.from(value) }),
    why: async (name: string) => JSON.stringify(await control.why({ name })).replaceAll('\\"', '"'),
    async values(pipeline: string, task: string) {
      const all = [];
      for await (const value of control.values({ of: { pipeline, task, output: 'out' } }))
        all.push({ ...value, text: await text(control.read({ id: value.id })) });
      return all;
    },
  };
}
