import type { OutputAddress } from '../../machines/pipelines/values/value.ts';

/** Percent-encodes what has a meaning in a subject, or no place in one. */
function escaped(name: string): string {
  return name.replace(/[^\w-]/gu, (char) =>
    Buffer.from(char).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

export function publicSubject(direction: 'in' | 'out', { pipeline, task, output }: OutputAddress): string {
  const parts = pipeline.split('.');
  const start = parts.includes('') ? escaped(pipeline) : parts.map(escaped).join('.');
  return `troupe.${direction}.${start}.${escaped(task)}.${escaped(output)}`;
}

/** A bad subject would be a protocol error, which ends the connection for everyone. */
export function isSubject(subject: string, wildcards: boolean): boolean {
  const tokens = subject.split('.');
  const isValid = (token: string, index: number): boolean => {
    if (token === '*' || token === '>') return wildcards && (token === '*' || index === tokens.length - 1);
    return /^[^\s\p{Cc}]+$/u.test(token);
  };
  return Buffer.byteLength(subject) <= 2048 && tokens.every(isValid);
}
