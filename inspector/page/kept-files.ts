/** Files that wait to be uploaded, in the browser's own store. Each key begins with the time at which it was made. */

const STORE = 'files';
/** The browser may make a copy. */
const LARGEST_BYTES = 256 * 1024 * 1024;
/** What a closed tab has left goes after this long. */
const KEPT_MS = 24 * 3_600_000;

let database: Promise<IDBDatabase> | undefined;

function answerTo<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error ?? new Error('the store has failed'));
  });
}

async function opened(): Promise<IDBDatabase> {
  const request = indexedDB.open('troupe-uploads');
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  const open = await answerTo(request);
  open
    .transaction(STORE, 'readwrite')
    .objectStore(STORE)
    .delete(IDBKeyRange.upperBound(String(Date.now() - KEPT_MS)));
  return open;
}

/** Where the store is full or forbidden, a file is not kept, and its upload says so after a reload. */
async function ask<T>(use: (store: IDBObjectStore) => IDBRequest<T>): Promise<T | undefined> {
  try {
    database ??= opened();
    return await answerTo(use((await database).transaction(STORE, 'readwrite').objectStore(STORE)));
  } catch {
    return undefined;
  }
}

export async function keepFile(key: string, file: File): Promise<void> {
  if (file.size <= LARGEST_BYTES) await ask((store) => store.put(file, key));
}

export const keptFile = (key: string): Promise<File | undefined> =>
  ask((store) => store.get(key) as IDBRequest<File | undefined>);

export const dropFile = (key: string): Promise<undefined> => ask((store) => store.delete(key));
