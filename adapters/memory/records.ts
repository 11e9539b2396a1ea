import type { Records } from '../../actors/ports/state.ts';

/** Records in memory. Keep the same ones across a simulated crash. */
export function fakeRecords<T>(): Records<T> {
  const texts = new Map<string, string>();
  const parse = (text: string): T => JSON.parse(text) as T;
  return {
    all: async () => new Map([...texts].map(([key, text]) => [key, parse(text)])),
    async get(key) {
      const text = texts.get(key);
      return text === undefined ? undefined : parse(text);
    },
    put: async (key, record) => void texts.set(key, JSON.stringify(record)),
    delete: async (key) => void texts.delete(key),
  };
}
