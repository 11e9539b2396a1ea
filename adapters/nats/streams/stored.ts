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

export function storedOf({ sequence, subject, storedAt, rawHeaders, body }: Omit<Stored, 'headers'>): Stored {
  const headers = new Map(rawHeaders.map(([name, text]) => [name.toLowerCase(), text]));
  return { sequence, subject, storedAt, headers, rawHeaders, body };
}
