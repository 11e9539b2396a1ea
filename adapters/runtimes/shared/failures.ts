import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';

/** Keeps the port's promise of two kinds of error: a local fault, such as a full disk, is not the work's own. */
export async function classified<T>(what: string, job: () => Promise<T>): Promise<T> {
  try {
    return await job();
  } catch (error) {
    if (error instanceof Refused || error instanceof Unavailable) throw error;
    throw new Unavailable(`cannot ${what}: ${messageOf(error)}`);
  }
}
