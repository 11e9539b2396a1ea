import { join } from 'node:path';
import { AwsClient } from 'aws4fetch';
import { freePorts } from './rig-nats.ts';
import { Daemon } from './rig-programs.ts';
import type { Scope } from './suite.ts';
import { tempDir } from './temp.ts';

export type MinioServer = Awaited<ReturnType<typeof startMinio>>;

/** A MinIO of the test's own, for suites that need `minio`. It keeps its port and its data across restarts. */
export async function startMinio(scope: Scope) {
  const folder = tempDir(scope);
  const [port] = await freePorts(1);
  const [url, accessKey, secretKey] = [`http://127.0.0.1:${port}`, 'rig-access-key', 'rig-secret/key+1'];
  const client = new AwsClient({
    accessKeyId: accessKey,
    secretAccessKey: secretKey,
    service: 's3',
    retries: 0,
  });

  async function ask(method: string, path: string, body?: string): Promise<Response> {
    const response = await client.fetch(`${url}/${path}`, { method, body, headers: { connection: 'close' } });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response;
  }

  async function keysIn(path: string): Promise<string[]> {
    const xml = await (await ask('GET', `${path}&encoding-type=url`)).text();
    if (xml.includes('<IsTruncated>true')) throw new Error(`${path} has more than one page`);
    return [...xml.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) =>
      decodeURIComponent(key.replaceAll('+', ' ')),
    );
  }

  const server = new Daemon({
    program: 'minio',
    args: () => [
      'server',
      join(folder, 'data'),
      '--address',
      `127.0.0.1:${port}`,
      '--certs-dir',
      join(folder, 'certs'),
    ],
    env: {
      MINIO_ROOT_USER: accessKey,
      MINIO_ROOT_PASSWORD: secretKey,
      MINIO_BROWSER: 'off',
      MINIO_UPDATE: 'off',
    },
    logFile: join(folder, 'minio.log'),
    ready: async () => (await ask('GET', '')).text(),
  });
  scope.defer(() => server.kill());
  await server.start();

  return Object.assign(server, {
    url,
    port,
    ask,
    /** Makes a bucket, and gives the options of an `S3Sink` that writes to it. */
    async newBucket(bucket: string) {
      await ask('PUT', bucket);
      return { endpoint: url, bucket, accessKey, secretKey };
    },
    /** By key. */
    async objects(bucket: string): Promise<Record<string, Buffer>> {
      const objects: Record<string, Buffer> = {};
      for (const key of await keysIn(`${bucket}?list-type=2`)) {
        const response = await ask('GET', `${bucket}/${key.split('/').map(encodeURIComponent).join('/')}`);
        objects[key] = Buffer.from(await response.arrayBuffer());
      }
      return objects;
    },
    /** The keys of the multipart uploads that are open. MinIO lists them dependably only for a whole key. */
    uploads: (bucket: string, key: string) => keysIn(`${bucket}?uploads&prefix=${encodeURIComponent(key)}`),
  });
}
