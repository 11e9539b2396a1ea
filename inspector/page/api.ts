export type Parameters = Readonly<Record<string, string>>;

export const token = new URLSearchParams(location.search).get('token') ?? '';

export class Denied extends Error {}

/** The agent has answered that there is no such thing. */
export class Absent extends Error {}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function addressOf(name: string, parameters: Parameters): string {
  return `/inspector/api/${name}?${new URLSearchParams(parameters).toString()}`;
}

export async function request(
  name: string,
  parameters: Parameters = {},
  init: RequestInit = {},
): Promise<Response> {
  const response = await fetch(addressOf(name, parameters), {
    ...init,
    headers: { authorization: `Bearer ${token}` },
  });
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => ({}))) as { error?: string };
  const Kind = { 401: Denied, 404: Absent }[response.status] ?? Error;
  throw new Kind(error ?? `the agent answered ${response.status}`);
}

export async function call<T>(name: string, parameters?: Parameters, init?: RequestInit): Promise<T> {
  return (await (await request(name, parameters, init)).json()) as T;
}

/** The lines of a stream, in the batches in which they arrive. */
export async function* linesOf({ body }: Response): AsyncGenerator<string[]> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = read.value.split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    yield lines.filter(Boolean);
  }
  if (rest) yield [rest];
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
