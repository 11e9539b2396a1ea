import Docker from 'dockerode';
import { engine } from '../../support/rig.ts';
import type { Scope } from '../../support/suite.ts';
import type { sleepers } from '../sleepers.ts';

/** Runs each of the group with the label `bare`, and once it has ended, removes it and runs a new one. */
export async function healBare(scope: Scope, { names, script, volume }: ReturnType<typeof sleepers>) {
  const client = new Docker({ socketPath: engine.socketPath });
  async function start(name: string): Promise<Docker.Container> {
    const container = await client.createContainer({
      Image: 'busybox',
      Cmd: ['sh', '-c', script(name)],
      Labels: { bare: name },
      HostConfig: { Binds: [volume] },
    });
    await container.start();
    return container;
  }
  for (const name of names) {
    const first = await start(name);
    const second = first
      .wait()
      .then(() => first.remove())
      .then(() => start(name));
    scope.defer(async () => {
      await first.kill().catch(() => {});
      await (await second).remove({ force: true });
    });
  }
}
