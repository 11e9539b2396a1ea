import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { parsePorts, portsIn } from '../../../adapters/manifests/application/ports.ts';
import { substitute } from '../../../adapters/manifests/application/substitute.ts';
import { parseDuration, parseQuantity, parseSize } from '../../../adapters/shared/units.ts';
import { suite } from '../../support/suite.ts';
import { read } from '../../support/manifests/read.ts';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 1) });

const test = suite('properties of manifest values', { needs: ['bash'] });

const tricky = fc.string({ unit: fc.constantFrom('$', '{', '}', ':', '-', 'A', '1', ' ', '\n', 'é', '😀') });

test('doubling every $ makes any text literal', () => {
  fc.assert(
    fc.property(tricky, (text) =>
      assert.equal(substitute(text.replaceAll('$', '$$$$'), { A: 'x' }), { text, unset: [] }),
    ),
  );
});

test('what a variable holds is never expanded again', () => {
  fc.assert(fc.property(tricky, (A) => assert.is(substitute('<${A}>', { A }).text, `<${A}>`)));
  assert.equal(substitute('${constructor}$HOME $(date)', {}), {
    text: '$HOME $(date)',
    unset: ['constructor'],
  });
});

test('defaults and substrings agree with bash', () => {
  const variables = { FULL: 'abcdefgh', EMPTY: '' };
  const name = fc.constantFrom('FULL', 'EMPTY', 'UNSET');
  const { expression } = fc.letrec<{ expression: string }>((tie) => ({
    expression: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom('x', 'a:b', ''),
      name.map((each) => `\${${each}}`),
      fc.tuple(name, tie('expression')).map(([each, fallback]) => `\${${each}:-${fallback}}`),
      fc.tuple(name, fc.integer({ min: -10, max: 10 })).map(([each, offset]) => `\${${each}: ${offset}}`),
      fc
        .tuple(name, fc.nat(10), fc.nat(10))
        .map(([each, offset, length]) => `\${${each}:${offset}:${length}}`),
      fc
        .tuple(fc.nat(4), fc.integer({ min: 1, max: 4 }))
        .map(([offset, end]) => `\${FULL:${offset}:-${end}}`),
    ),
  }));
  const samples = fc.sample(expression, 500);
  const input = samples.map((sample) => `echo "<${sample}>"`).join('\n');
  const answers = execFileSync('bash', ['--norc'], {
    input,
    env: { PATH: process.env.PATH, ...variables },
    encoding: 'utf8',
  }).split('\n');
  samples.forEach((sample, index) =>
    assert.is(`<${substitute(sample, variables).text}>`, answers[index], sample),
  );
});

test('a written port or range is read back, and one out of range never is', () => {
  const port = fc.integer({ min: 1, max: 65_000 });
  const address = fc.constantFrom(undefined, '127.0.0.1', '::1');
  fc.assert(
    fc.property(
      port,
      port,
      fc.nat(3),
      address,
      fc.constantFrom('', '/tcp', '/udp'),
      (host, inside, more, hostIp, suffix) => {
        const range = (first) => (more ? `${first}-${first + more}` : first);
        const prefix = hostIp ? `${hostIp.includes(':') ? `[${hostIp}]` : hostIp}:` : '';
        const expected = Array.from({ length: more + 1 }, (_, n) => ({
          ...(hostIp && { hostIp }),
          hostPort: host + n,
          containerPort: inside + n,
          protocol: suffix === '/udp' ? 'udp' : 'tcp',
        }));
        assert.equal(portsIn(parsePorts(`${prefix}${range(host)}:${range(inside)}${suffix}`)!), expected);
        assert.equal(parsePorts(`${host}`), parsePorts(`${host}:${host}/tcp`));
      },
    ),
  );
  for (const bad of [
    '',
    '0',
    '65536',
    '80:',
    ':80',
    '1-2:3',
    '2-1',
    '1.2:80:80',
    '80:80:80',
    '80/sctp',
    '-1',
  ]) {
    assert.is(parsePorts(bad), undefined, bad);
  }
});

test('a duration is the sum of its parts', () => {
  const units = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
  const part = fc.tuple(fc.nat(9999), fc.constantFrom(...Object.keys(units)));
  fc.assert(
    fc.property(fc.array(part, { minLength: 1, maxLength: 4 }), (parts) => {
      const total = parts.reduce((sum, [amount, unit]) => sum + amount * units[unit], 0);
      assert.is(parseDuration(parts.flat().join('')), total);
    }),
  );
  assert.equal(['0', '1.1s', '1h 30m', '1us'].map(parseDuration), [0, 1100, 5_400_000, 1]);
  for (const bad of ['', '10', '-1s', '1M', '1m30', 's', '1,5s', '1 0s', `${'9'.repeat(30)}d`])
    assert.is(parseDuration(bad), undefined, bad);
});

test('sizes and quantities count in the unit written', () => {
  assert.equal(['12', '1.5kB', '10GiB', '64 Mi', '1,5GB', 'GB'].map(parseSize), [
    12,
    1500,
    10 * 2 ** 30,
    2 ** 26,
    undefined,
    undefined,
  ]);
  assert.equal(['2', '500m', '1M', '1Gi', '129e6', '1GB'].map(parseQuantity), [
    2,
    0.5,
    1e6,
    2 ** 30,
    129e6,
    undefined,
  ]);
});

test('any damage to a manifest gives documents or errors, never a crash', async () => {
  const manifest = `name: web
spec: { containers: [{ name: a, image: b, ports: [80], env: [&e { name: A, value: "\${B:-c}" }, *e], healthCheck: { http: 80 } }] }
---
apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: p }
spec:
  tasks:
    - name: t
      outputs: [{ name: o, typeRef: x }]
      executor: { image: b, args: ["{{ .outputs.o.path }}"] }
  types: [{ name: x, protocol: File }]
`;
  const splice = fc.tuple(
    fc.nat(manifest.length),
    fc.nat(12),
    fc.constantFrom(
      '',
      '\n',
      ': ',
      '[',
      '{',
      '"',
      '~',
      '*e',
      '<<',
      '- ',
      '? ',
      '!!binary ',
      '__proto__',
      '$',
    ),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(splice, { minLength: 1, maxLength: 3 }), async (splices) => {
      const damaged = splices.reduce(
        (text, [at, cut, added]) => text.slice(0, at) + added + text.slice(at + cut),
        manifest,
      );
      const { specs, errors } = await read(damaged);
      assert.ok(specs.length + errors.length > 0);
    }),
    { numRuns: 400 },
  );
});

test.run();
