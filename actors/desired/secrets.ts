import { fromBase64, toBase64 } from '../../machines/kit/base64.ts';
import { SECRET_NAME, SECRET_NAME_RULE } from '../../machines/desired/identity.ts';
import { isPasswordName } from '../../machines/desired/passwords.ts';
import { NotFound, Refused } from '../../machines/kit/errors.ts';
import type { Records, Secret, Secrets } from '../ports/state.ts';
import { CATALOG_KEY, type SourcesRecords, type StoredSecret } from './deps.ts';

const SECRET_LIMIT_BYTES = 1024 * 1024;

/** The stored secrets, and the registry passwords that manifests hold. */
export function createSecrets({ catalog, secrets }: SourcesRecords): Secrets {
  return {
    async get(name) {
      if (isPasswordName(name)) {
        const entries = (await catalog.get(CATALOG_KEY))?.entries ?? [];
        const password = entries.find(({ passwords }) => passwords?.[name] !== undefined)?.passwords?.[name];
        return password === undefined ? undefined : { value: new TextEncoder().encode(password) };
      }
      const stored = await secrets.get(name);
      if (!stored) return undefined;
      const value = fromBase64(stored.base64);
      return stored.type ? { type: stored.type, value } : { value };
    },
  };
}

export function objectionToSecret(name: string, { value }: Secret): string | undefined {
  if (!SECRET_NAME.test(name))
    return `${JSON.stringify(name.slice(0, 80))} cannot be used: ${SECRET_NAME_RULE}`;
  return value.length > SECRET_LIMIT_BYTES ? `secret "${name}" is larger than the limit of 1 MiB` : undefined;
}

const same = (a: StoredSecret | undefined, b: StoredSecret): boolean =>
  a?.base64 === b.base64 && a.type === b.type;

export interface SecretStores {
  set(name: string, secret: Secret): Promise<void>;
  remove(name: string): Promise<void>;
  /** Makes a source's secrets what it lists, or only adds to them. Gives the reasons for those that were not taken. */
  follow(
    source: string,
    listed: ReadonlyMap<string, Secret | undefined>,
    onlyAdds?: boolean,
  ): Promise<string[]>;
}

/** Writes secrets, and calls `changed` for each whose value is no longer what it was. */
export function createVault(
  records: Records<StoredSecret>,
  isFollowed: (source: string) => boolean,
  changed: (name: string) => void,
): SecretStores {
  const storable = ({ type, value }: Secret, source?: string): StoredSecret => ({
    type,
    base64: toBase64(value),
    source,
  });

  async function put(name: string, before: StoredSecret | undefined, after: StoredSecret): Promise<void> {
    if (same(before, after) && before?.source === after.source) return;
    await records.put(name, after);
    if (!same(before, after)) changed(name);
  }

  async function remove(name: string): Promise<void> {
    await records.delete(name);
    changed(name);
  }

  return {
    async set(name, secret) {
      const objection = objectionToSecret(name, secret);
      if (objection !== undefined) throw new Refused(objection);
      // Setting a secret again is how a damaged one is mended.
      await put(name, await records.get(name).catch(() => undefined), storable(secret));
    },
    async remove(name) {
      if (!(await records.get(name))) throw new NotFound(`there is no secret "${name}"`);
      await remove(name);
    },
    async follow(source, listed, onlyAdds) {
      const stored = await records.all();
      const errors: string[] = [];
      for (const [name, secret] of listed) {
        if (!secret) continue;
        const before = stored.get(name);
        const after = storable(secret, source);
        const owner = before?.source ?? 'this device';
        const objection = objectionToSecret(name, secret);
        if (objection !== undefined) errors.push(objection);
        else if (!before || owner === source || (before.source && !isFollowed(owner)))
          await put(name, before, after);
        else if (!same(before, after))
          errors.push(`secret "${name}" is also set by ${owner}, whose value is kept`);
      }
      for (const [name, secret] of onlyAdds ? [] : stored)
        if (secret.source === source && !listed.has(name)) await remove(name);
      return errors;
    },
  };
}
