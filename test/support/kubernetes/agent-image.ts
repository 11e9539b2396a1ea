import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { cluster, findProgram, importBusybox, runProgram } from '../rig.ts';

export const AGENT_IMAGE = 'troupe:test';

/** The image holds no copy of the project, which is large: its Pod is to mount this. */
export const PROJECT = {
  path: fileURLToPath(new URL('../../..', import.meta.url)),
  mountPath: '/opt/troupe',
};

/** Puts a stand-in for the Dockerfile's image on the node, made of this machine's Node, nats-server and flock. */
export async function loadAgentImage(): Promise<void> {
  const programs = {
    'bin/node': process.execPath,
    'bin/nats-server': findProgram('nats-server-2.10') ?? '',
    'bin/flock': findProgram('flock') ?? '',
  };
  const linked = await Promise.all(
    Object.values(programs).map((path) => runProgram('ldd', [path]).catch(() => '')),
  );
  const libraries = (linked.join().match(/\/\S+(?= \(0x)/g) ?? []).map(
    (path) => [path.slice(1), path] as const,
  );
  const copies = [...Object.entries(programs), ...libraries].map(([name, path]) => [
    name,
    readFileSync(path),
  ]);
  await importBusybox(AGENT_IMAGE, {
    files: {
      ...Object.fromEntries(copies),
      'bin/troupe': `#!/bin/sh\nexec node ${PROJECT.mountPath}/dist/main.js "$@"\n`,
    },
    changes: ['ENTRYPOINT ["troupe"]'],
  });
  await cluster.loadImages(AGENT_IMAGE);
}
