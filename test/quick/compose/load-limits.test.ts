import assert from 'node:assert/strict';
import { type Files, load, projectOf, said, serviceWith } from '../../support/compose/projects.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the limits on a Compose project');

const times = <Value>(length: number, make: (index: number) => Value): Value[] =>
  Array.from({ length }, (_, index) => make(index));
const services = (count: number, keys: (index: number) => string): string =>
  `services:\n${times(count, (index) => `  s${index}: {image: i, ${keys(index)}}\n`).join('')}`;
const chain = (count: number, text: (next: string) => string): Files =>
  Object.fromEntries(
    times(count + 1, (index) => [
      index ? `${index}.yaml` : 'compose.yaml',
      index < count ? text(`${index + 1}.yaml`) : '',
    ]),
  );
const doubling = (count: number): string => `A=xxxxxxxx\n${'A=$A$A\n'.repeat(count)}`;

const hostile: Record<string, [Files | string, RegExp]> = {
  'aliases that multiply': [
    `x-0: &a0 [x, x]\n${times(30, (n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('')}`,
    /aliases expand past/,
  ],
  'a long chain of extends': [services(100, (n) => `extends: s${n + 1}`), /deeper than 64/],
  'a file that extends itself': [serviceWith('extends: {file: compose.yaml, service: a}'), /in a circle/],
  'a large service extended often': [
    services(1000, (n) => (n ? 'extends: s0' : `user: ${'x'.repeat(100_000)}`)),
    /grows past the limit/,
  ],
  'a long chain of includes': [chain(30, (next) => `include: [${next}]`), /deeper than 16/],
  'includes that multiply': [
    chain(12, (next) => `include: [${next}, ${next}, ${next}]`),
    /limit of 500 includes/,
  ],
  'a file that includes itself': ['include: [compose.yaml]', /in a circle/],
  'a large value under many documents': [
    serviceWith(`pull_policy: every_${'1s'.repeat(500_000)}`) + '--- {}\n'.repeat(10_000),
    /grows past the limit/,
  ],
  'too many files': [
    serviceWith(`env_file: [${times(600, (n) => `{path: e${n}, required: false}`).join()}]`),
    /limit of 500 files/,
  ],
  'files too large together': [
    {
      'compose.yaml': serviceWith('env_file: [e0, e1, e2]'),
      ...Object.fromEntries(times(3, (n) => [`e${n}`, '#'.repeat(3_000_000)])),
    },
    /8 MiB together/,
  ],
  'a range of all ports': [serviceWith('ports: [1-65535]'), /20,000 ports/],
  'many ranges': [services(100, () => 'ports: [1-20000]'), /grows past the limit/],
  'a variable that doubles': [{ 'compose.yaml': serviceWith(''), '.env': doubling(60) }, /add over 1 MiB/],
  'a large variable copied often': [
    { 'compose.yaml': serviceWith(''), '.env': doubling(16) + 'B=$A\n'.repeat(1000) },
    /8 MiB together/,
  ],
  'a large variable used often': [
    { 'compose.yaml': services(1000, () => 'user: $A'), '.env': doubling(16) },
    /grows past the limit/,
  ],
  'a large variable passed on often': [
    { 'compose.yaml': services(1000, () => 'environment: [A]'), '.env': doubling(16) },
    /grows past the limit/,
  ],
  'defaults nested deeply': [
    serviceWith(`user: "${'${A:-'.repeat(50_000)}${'}'.repeat(50_000)}"`),
    /deeper than 32/,
  ],
};

for (const [name, [files, message]] of Object.entries(hostile)) {
  test(`refused: ${name}`, () => {
    const before = process.cpuUsage();
    const loaded = load(files);
    assert.ok(process.cpuUsage(before).user < 5e6, 'it took over 5 s of CPU');
    assert.equal(loaded.project, undefined);
    assert.match(said(loaded).join('\n'), message);
  });
}

test('a file full of errors gives the first 50', () => {
  assert.equal(load(services(500, () => 'user: 1')).problems.length, 50);
});

test('a large honest project is within the limits', () => {
  const anchor = `x-env: &env {${times(100, (n) => `V${n}: value`).join(', ')}}\n`;
  const many = projectOf(
    anchor + services(200, (n) => `environment: *env, ports: [${n ? 80 : '49152-65535:49152-65535/udp'}]`),
  );
  assert.deepEqual([Object.keys(many.services).length, many.services.s0.ports.length], [200, 16_384]);
  const chained = projectOf(services(5000, (n) => (n < 4999 ? `links: [s${n + 1}]` : '')));
  assert.deepEqual(Object.keys(chained.services.s0.depends_on), ['s1']);
});

test.run();
