import { link, readFile, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Keyring } from '../../actors/ports/fleet-keys.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { certain } from '../../machines/kit/invariant.ts';
import { hasCode, ignoring } from '../shared/disk/basics.ts';
import { flush, makeLastingFolder } from '../shared/disk/flush.ts';
import { UNFINISHED, writeWhole } from '../shared/disk/write-whole.ts';
import { causeOf } from '../shared/manifest-file.ts';
import { fleetCipher } from './cipher.ts';

export interface KeyringOptions extends Pick<Keyring, 'seen'> {
  readonly stateFolder: string;
  readonly fleet: string;
  /** In place of the state folder's own. It must exist. */
  readonly file?: string | undefined;
  /** Hears the secret, to keep it out of recordings. */
  readonly learn?: (secret: string) => void;
}

export function fileKeyring({ stateFolder, fleet, file, seen, learn }: KeyringOptions): Keyring {
  const place = file === undefined ? join(stateFolder, 'fleets', `${fleet}.key`) : resolve(file);

  async function secret(): Promise<string | undefined> {
    const text = await readFile(place, 'utf8').catch((error: unknown) => {
      if (file === undefined && hasCode(error, 'ENOENT')) return undefined;
      throw new Refused(`cannot read the fleet's key in ${place}: ${causeOf(error)}`);
    });
    const found = text?.trim();
    if (found !== undefined && !/^[!-~]{32,1024}$/.test(found))
      throw new Refused(
        `${place} is no fleet's key: that is one line of at least 32 random ASCII characters, with no spaces`,
      );
    if (found) learn?.(found);
    return found;
  }

  async function create(): Promise<string> {
    const found = await secret();
    if (found !== undefined) return found;
    const draft = `${place}.${fleetCipher.random()}${UNFINISHED}`;
    await makeLastingFolder(dirname(place), 0o700);
    await writeWhole(draft, `${fleetCipher.random()}\n`);
    // Unlike a rename, this never replaces a key with which another command has just signed.
    await link(draft, place)
      .catch(ignoring('EEXIST'))
      .finally(() => rm(draft));
    await flush(dirname(place));
    return certain(await secret());
  }

  return { cipher: fleetCipher, place, seen, secret, create };
}
