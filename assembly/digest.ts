import { createHash } from 'node:crypto';

export const digest =
  (algorithm: string) =>
  (text: string): string =>
    createHash(algorithm).update(text).digest('hex');
