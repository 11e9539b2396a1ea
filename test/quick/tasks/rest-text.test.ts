import assert from 'node:assert/strict';
import fc from 'fast-check';
import { type Scope, suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { serve } from '../../support/tasks/servers.ts';

const test = suite('names and keys in a REST request');

async function calling(scope: Scope) {
  const { value, run } = steps(scope);
  const server = await serve(scope, (response, path) =>
    path.startsWith('/deny')
      ? response.writeHead(403).end(`No\r\naccess to ${path} for abcdef123`)
      : response.end(),
  );
  const secrets = { get: async () => ({ value: Buffer.from('p"w\\d') }) };
  return async ({ path = '/', ...options }: Record<string, string>, text = 'x') => {
    const input = { ...(await value('', text)), keys: { k: text } };
    await run('REST', { url: server.url + path, ...options }, [input], { secrets });
    const seen = server.seen.at(-1) as (typeof server.seen)[0];
    return { ...seen, body: seen.body.toString() };
  };
}

const unit = fc.constantFrom(...'/?#&=%+ "\'\\\n<é.'.split(''), '😀', '%2e', '{{');
const texts = fc.string({ unit, minLength: 1, maxLength: 5 }).filter((text) => !/^\.\.?$/.test(text));
const WAYS = [
  '{{.name}}',
  '{{.inputs.in.keys.k}}',
  '{{index .keys "k"}}',
  '{{$x := .name}}{{with $x}}{{.}}{{end}}',
  '{{range .keys}}{{.}}{{end}}',
  '{{or .keys.none .name}}',
  '{{printf "%s" (slice .name 0)}}',
  '{{define "t"}}{{.}}{{end}}{{template "t" .name}}',
];

test('they arrive as written, in a path, a query, JSON and a form', async (context) => {
  const call = await calling(context);
  const inUrl = [...WAYS, '{{.name | urlquery}}', '{{$q := urlquery .name}}{{print $q}}'];
  await fc.assert(
    fc.asyncProperty(
      texts,
      fc.constantFrom(...inUrl),
      fc.constantFrom(...WAYS, '{{js .name}}'),
      async (text, way, other) => {
        const path = `/a/${way}/{{printf "b/%s" (urlquery .name)}}?q={{.name}}&z=1`;
        const { url = '', body } = await call(
          { path, body: `{"a\\"": ["<${other}>", "{{secret "s"}}"]}` },
          text,
        );
        const [where = '', query] = url.split('?');
        assert.deepEqual(where.split('/').map(decodeURIComponent), ['', 'a', text, 'b', text]);
        assert.deepEqual(Object.fromEntries(new URLSearchParams(query)), { q: text, z: '1' });
        assert.deepEqual(JSON.parse(body), { 'a"': [`<${text}>`, 'p"w\\d'] });
        const form = await call(
          { headers: 'Content-Type: application/x-www-form-urlencoded', body: `q=${way}` },
          text,
        );
        assert.deepEqual([...new URLSearchParams(form.body)], [['q', text]]);
      },
    ),
    { numRuns: 150, seed: 1 },
  );
  assert.equal(
    (await call({ body: '{"n": {{.keys.k}}, "s": {{printf "%q" .name}}}' }, '1.5')).body,
    '{"n": 1.5, "s": "1.5"}',
  );
  assert.equal((await call({ body: '[{{.name}}] done' }, 'a"b')).body, '[a"b] done');
  assert.equal((await call({ headers: 'X-Name: {{.name}}' }, 'a: b')).headers['x-name'], 'a: b');
});

test('what would change the shape of the request fails', async (context) => {
  const call = await calling(context);
  for (const [options, text, message] of [
    [{ path: '/a/{{.name}}/b' }, '..', /another address/],
    [{ path: '/a/{{.name | urlquery}}' }, '.', /another address/],
    [{ path: '/a/.{{.name}}' }, '.', /another address/],
    [{ path: '/a/{{.keys.k}}' }, '', /another address/],
    [{ url: 'http://127{{.name}}:bad/' }, '.0.0.1', /another host/],
    [{ headers: '{{.name}}' }, 'A: b', /only after "Name: "/],
    [{ headers: 'A: b\nX-{{.keys.k}}: 1' }, 'a', /line 2 .* only after/],
    [{ headers: 'A: {{.name}}' }, 'a\nB: c', /no line break/],
    [{ body: '{"n": {{.keys.k}}}' }, '1, "admin": true', /inside a string/],
    [{ path: '/{{.keys.sample}}' }, 'x', /"url" fails: .*the key "sample" is missing; there is only k/],
    [{ body: '{{printf "%s" (index .keys "sample")}}' }, 'x', /"body" fails: .*sample is missing/],
    [{ body: '{{$w := .window}}{{$n := .nothing}}{{$w.start}}' }, 'x', /\.window is missing/],
  ] as const)
    await assert.rejects(call(options, text), { name: 'Refused', message }, JSON.stringify(options));
});

test("a refusal shows the start of the answer, without the request's tokens", async (context) => {
  const call = await calling(context);
  await assert.rejects(call({ path: '/deny/me?key=sesame99', headers: 'Authorization: Bearer abcdef123' }), {
    message: /^GET .* 403 Forbidden: No access to \*+ for \*\*\*$/,
  });
});

test.run();
