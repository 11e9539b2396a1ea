/** Sends files one after another. The list and the files that are still to go outlast a reload of the tab. */
import { addressOf, messageOf, token } from './api.ts';
import { dropFile, keepFile, keptFile } from './kept-files.ts';
import { redraw, redrawSoon } from './ui/redraw.ts';

const KEY = 'troupe-uploads';

export interface UploadItem {
  /** Also tells the agent when it is sent a second time. */
  readonly once: string;
  readonly pipeline: string;
  readonly task: string;
  readonly name: string;
  readonly size: number;
  /** Bytes, once it has begun. */
  sent?: number;
  outcome?: { readonly id: string } | { readonly error: string };
}

export const uploads: UploadItem[] = [];
const files = new Map<string, File>();
let isSending = false;
let isLeaving = false;

function store(): void {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(uploads));
  } catch {
    // The list then lasts until the page is closed.
  }
}

/** Not `fetch`, which says nothing of an upload's progress. */
function send(item: UploadItem, file: File): Promise<string> {
  const { pipeline, task, name, once } = item;
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open('POST', addressOf('upload', { pipeline, task, name, once }));
    request.setRequestHeader('authorization', `Bearer ${token}`);
    request.responseType = 'json';
    request.upload.onprogress = ({ loaded }) => {
      item.sent = loaded;
      redrawSoon();
    };
    request.onerror = () =>
      reject(new Error('the file could not be read, or the agent did not take all of it'));
    request.onload = () => {
      const { id, error } = (request.response ?? {}) as { id?: string; error?: string };
      if (id) resolve(id);
      else reject(new Error(error ?? `the agent answered ${request.status}`));
    };
    request.send(file);
  });
}

async function sendAll(): Promise<void> {
  if (isSending) return;
  isSending = true;
  for (let item; (item = uploads.find(({ outcome }) => !outcome)); ) {
    item.sent = 0;
    try {
      const file = files.get(item.once) ?? (await keptFile(item.once));
      if (!file) throw new Error('the page was reloaded before it was stored; choose it again');
      item.outcome = { id: await send(item, file) };
    } catch (error) {
      // Some browsers end a request with an error when its page goes. The next page sends it again.
      if (isLeaving) return;
      item.outcome = { error: messageOf(error) };
    }
    store();
    files.delete(item.once);
    void dropFile(item.once);
    redrawSoon();
  }
  isSending = false;
}

export function upload(pipeline: string, task: string, chosen: readonly File[]): void {
  for (const file of chosen) {
    const once = `${Date.now()}-${crypto.getRandomValues(new Uint32Array(3)).join('-')}`;
    uploads.push({ once, pipeline, task, name: file.name, size: file.size });
    files.set(once, file);
    void keepFile(once, file);
  }
  store();
  redraw();
  void sendAll();
}

export function forgetUploads(isSpent: (item: UploadItem) => boolean): void {
  for (const item of uploads.splice(0)) if (!item.outcome || !isSpent(item)) uploads.push(item);
  store();
  redraw();
}

export function resumeUploads(): void {
  addEventListener('pagehide', ({ persisted }) => (isLeaving = !persisted));
  try {
    for (const item of JSON.parse(sessionStorage.getItem(KEY) ?? '[]') as UploadItem[]) uploads.push(item);
  } catch {
    // Storage is forbidden, so there is no list.
  }
  void sendAll();
}
