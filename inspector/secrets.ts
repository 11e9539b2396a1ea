import type { Records, Secrets } from '../actors/ports/state.ts';
import type { Redactor } from './redaction.ts';

/** The same store, but the redactor learns every value that it holds or is given. */
export async function learningFromStore<T extends { readonly base64: string }>(
  redactor: Redactor,
  records: Records<T>,
): Promise<Records<T>> {
  const learn = ({ base64 }: T): void => redactor.learn(Buffer.from(base64, 'base64'));
  // A damaged store is for the sources to report. What can be read of it is learnt when it is used.
  await records
    .all()
    .then((all) => all.forEach(learn))
    .catch(() => {});
  return {
    all: () => records.all(),
    get: (key) => records.get(key),
    delete: (key) => records.delete(key),
    async put(key, record) {
      learn(record);
      await redactor.scrubbed;
      return records.put(key, record);
    },
  };
}

/** The same secrets, but the redactor learns each one, registry passwords included, before a workload can. */
export function learningFromUse(redactor: Redactor, secrets: Secrets): Secrets {
  return {
    async get(name) {
      const secret = await secrets.get(name);
      if (secret) redactor.learn(secret.value);
      return secret;
    },
  };
}
