import { type DockerOptions, dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Bench, type LiveSubject } from '../../contracts/runtime.ts';
import { type DockerProxy, startDockerProxy } from '../docker-proxy.ts';
import { docker, engine } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

export const dockerSubject: LiveSubject = {
  image: 'busybox:latest',
  setUp(scope) {
    const folder = tempDir(scope);
    return () => dockerRuntime({ host: engine.host, folder });
  },
  server: (port, text) => ['sh', '-c', `echo ${text} >/tmp/index.html; exec httpd -f -p ${port} -h /tmp`],
  client: (url) => ['wget', '-qO-', url],
};

/** A bench whose runtime talks to the engine through a proxy. */
export async function proxiedBench(
  scope: Scope,
  settings: Partial<DockerOptions> = {},
): Promise<{ bench: Bench; proxy: DockerProxy; folder: string }> {
  const proxy = await startDockerProxy(scope);
  const folder = tempDir(scope);
  let options = { host: proxy.host, folder, ...settings };
  const bench = await Bench.of(scope, { ...dockerSubject, setUp: () => () => dockerRuntime(options) });
  // The bench cleans up past the proxy's faults and the test's short deadlines.
  scope.defer(() => {
    options = { host: engine.host, folder };
  });
  return { bench, proxy, folder };
}

export async function inspected(id: string): Promise<Record<string, any>> {
  return JSON.parse(await docker('inspect', id))[0];
}
