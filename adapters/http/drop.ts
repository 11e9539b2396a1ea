import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { AgentIngress } from '../../actors/ports/agent.ts';
import { fieldsInHeaders, traitsInFields } from '../../machines/pipelines/values/labelling.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import { bodyOf, type Exchange, uploadLimit } from './exchange.ts';
import { formOf } from './form.ts';

/** As they were sent. Node reads them as Latin-1, which some clients do send; most send UTF-8. */
function* headersOf({ rawHeaders }: IncomingMessage): Generator<[string, string]> {
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const [name = '', text = ''] = rawHeaders.slice(at, at + 2);
    const bytes = Buffer.from(text, 'latin1');
    yield [name, isUtf8(bytes) ? bytes.toString() : text];
  }
}

/** Stores the body, or each file of a form, and gives the answer. */
export async function takeDrop(
  ingress: AgentIngress,
  exchange: Exchange,
  to: TaskAddress,
  query: URLSearchParams,
  maxUploadBytes: number,
): Promise<object> {
  const { request, signal } = exchange;
  const fields = [...query, ...fieldsInHeaders(headersOf(request))];
  const traits = traitsInFields(fields);
  const bytes = bodyOf(exchange, uploadLimit(maxUploadBytes));
  const key = request.headersDistinct['idempotency-key']?.[0] || undefined;
  const contentType = request.headers['content-type'] ?? '';
  if (!/^multipart\/form-data\b/i.test(contentType))
    return { 'annotatedvalue-id': await ingress.drop(to, { bytes, ...traits, key }, signal) };
  const ids = await ingress.dropForm(to, { ...formOf(contentType, bytes, fields), key }, signal);
  return { 'annotatedvalue-id': ids[0], ids };
}
