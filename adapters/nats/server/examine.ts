/** What `troupe doctor` says of the NATS server that an agent would use. */
import { join } from 'node:path';
import type { NatsOptions } from '../../../actors/ports/agent.ts';
import { dial } from '../client/dial.ts';
import { chooseServer } from './choice.ts';
import { namedServer } from './options.ts';
import { canSync, isAtLeast, MAINTAINED } from './versions.ts';

const ANSWER_MS = 10_000;

/** Rejects if the server that the options name cannot be used. */
export async function examineServer(
  stateFolder: string,
  options: NatsOptions,
): Promise<{ readonly isSound: boolean; readonly detail: string }> {
  const named = namedServer(options);
  if (named === undefined) {
    const { binary, advice } = await chooseServer(join(stateFolder, 'nats'), true);
    if (binary === undefined)
      return {
        isSound: false,
        detail: `${advice}. Docker with the image "nats" serves too, as does --nats URL`,
      };
    return aged(`${binary.path} (${binary.line})`, binary.line, 'Get a newer one with `troupe doctor --fix`');
  }
  const address = await named.address(AbortSignal.timeout(ANSWER_MS));
  const { client } = await dial(address, { sync: false, timeoutMs: ANSWER_MS, pingMs: ANSWER_MS });
  const version = client.info?.version ?? '';
  await client.close();
  const [server, remedy] = [
    `${address.urls.join(', ')} (${version})`,
    `Upgrade it to ${MAINTAINED} or later`,
  ];
  if (canSync(version)) return aged(server, version, remedy);
  return { isSound: false, detail: `${server} loses its last minute of writes in a power cut. ${remedy}` };
}

function aged(server: string, version: string, remedy: string): { isSound: boolean; detail: string } {
  const isSound = isAtLeast(version, MAINTAINED);
  return { isSound, detail: isSound ? server : `${server} works, but gets no more fixes. ${remedy}` };
}
