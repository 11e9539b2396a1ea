import {
  parseTemplate,
  renderTemplateBytes,
  TemplateError,
  taskData,
} from '../../../machines/template/index.ts';

export const DATA = {
  s: 'hello',
  u: 'héllo <wörld> & "日本" 😀\n',
  empty: '',
  n: 3,
  zero: 0,
  minus: -42,
  f: 2.5,
  yes: true,
  no: false,
  none: null,
  list: ['a', 1, 2.25, null, ['x', 'y'], { s: 'inner' }],
  nothing: [],
  map: { b: 2, a: 'one', 'x-y': true, é: 1, '😀': 2, '\uff5e': 3, 10: 4, 9: 5, map: { s: 'deep' } },
  bare: {},
  inputs: { one: { path: '/in/0/a' }, src: [{ path: '/in/0/b' }, { path: '/in/1/c' }] },
  outputs: { out: { path: '/out/output' } },
  snapshot: { id: 's1', src: { id: 'v1', uri: 'data:,hi' } },
};

export const TASK = {
  Name: 'query',
  Type: '',
  Outputs: [{ Name: 'out', Ready: 'Auto', Options: { query: '.a {{.b}}', 'database-config-map': 'db' } }],
};

export const PAYLOADS = new Map([
  ['data:,hi', Buffer.from('hi')],
  ['binary', Buffer.from([0, 0xff, 0xc3, 0xa9, 0xe2, 0x82, 0x7f])],
]);

class NoPayload extends Error {}

export async function readUri(uri: string): Promise<Uint8Array> {
  const payload = PAYLOADS.get(uri);
  if (!payload) throw new NoPayload(uri);
  return payload;
}

/** The output with one character a byte, or the stage that fails. */
export type Outcome = string | { fails: 'parse' | 'render' };

export async function outcomeOf(text: string): Promise<Outcome> {
  let fails: 'parse' | 'render' = 'parse';
  try {
    parseTemplate(text);
    fails = 'render';
    const data = text.includes('.task') ? { ...DATA, task: taskData(TASK) } : DATA;
    return Buffer.from(await renderTemplateBytes(text, data, readUri)).toString('latin1');
  } catch (error) {
    if (error instanceof TemplateError || error instanceof NoPayload) return { fails };
    throw error;
  }
}
