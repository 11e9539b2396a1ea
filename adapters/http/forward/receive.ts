/** The end of `POST /forward/PIPELINE/TASK/OUTPUT`. */
import type { AgentIngress } from '../../../actors/ports/agent.ts';
import { LARGEST_PARCEL_BYTES, type ParcelAnswer } from '../../../actors/ports/forward.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { bodyOf, type Exchange, TooLarge } from '../exchange.ts';
import { parcelOf } from './parcel.ts';

/** A link that is cut often says nothing of it. */
const SILENCE_MS = 60_000;
/** Well within what a sender, or a proxy, waits for an answer. */
const PATIENCE_MS = 10_000;

export async function receiveParcel(
  ingress: Pick<AgentIngress, 'deliver'>,
  to: OutputAddress,
  exchange: Exchange,
): Promise<ParcelAnswer & { fingerprint: string }> {
  const { request, signal } = exchange;
  const chunks: Buffer[] = [];
  const silence = setTimeout(() => request.destroy(), SILENCE_MS);
  try {
    for await (const chunk of bodyOf(exchange, {
      bytes: LARGEST_PARCEL_BYTES,
      name: 'the limit on a request',
    })) {
      chunks.push(chunk);
      silence.refresh();
    }
  } catch (error) {
    // So a link makes headway even if no request ever gets through whole.
    if (!(error instanceof TooLarge)) await ingress.deliver(to, parcelOf(Buffer.concat(chunks), false));
    throw error;
  } finally {
    clearTimeout(silence);
  }

  const parcel = parcelOf(Buffer.concat(chunks), true);
  const patience = new AbortController();
  const timer = setTimeout(
    () => patience.abort(new Unavailable('it is still storing what it got')),
    PATIENCE_MS,
  );
  try {
    const answer = await orAbort(ingress.deliver(to, parcel, signal), patience.signal);
    return { fingerprint: parcel.fingerprint, ...answer };
  } finally {
    clearTimeout(timer);
  }
}
