/** A message as a stream holds it. */
export interface Stored {
  readonly sequence: number;
  readonly subject: string;
  readonly storedAt: string;
  /** By lower-case name. */
  readonly headers: ReadonlyMap<string, string>;
  /** As they were sent. */
  readonly rawHeaders: readonly (readonly [name: string, text: string])[];
  readonly body: Buffer;
}

export type Query = { seq: number; next_by_subj?: string } | { last_by_subj: string };

/** The client's own parser throws at a malformed header, with which any publisher could block an inbox. */
export function parseHeaders(block: Buffer): [string, string][] {
  const headers: [string, string][] = [];
  for (const line of block.toString().split('\r\n').slice(1)) {
    const colon = line.indexOf(':');
    if (colon > 0) headers.push([line.slice(0, colon), line.slice(colon + 1).trim()]);
  }
  return headers;
}

export function storedOf({ sequence, subject, storedAt, rawHeaders, body }: Omit<Stored, 'headers'>): Stored {
  const headers = new Map(rawHeaders.map(([name, text]) => [name.toLowerCase(), text]));
  return { sequence, subject, storedAt, headers, rawHeaders, body };
}
