/** Damaged text for each parser of the Compose loader, and for the whole of it. */
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { splitCommand } from '../../../adapters/manifests/compose/load/command.ts';
import { parseEnvFile } from '../../../adapters/manifests/compose/load/env-file.ts';
import { interpolate } from '../../../adapters/manifests/compose/load/interpolate.ts';
import { parseMount } from '../../../adapters/manifests/compose/load/mounts.ts';
import { parsePort } from '../../../adapters/manifests/compose/load/ports.ts';
import { readDuration, readSize } from '../../../adapters/manifests/compose/load/quantities.ts';
import { readScalar } from '../../../adapters/manifests/compose/load/scalars.ts';
import { generateProject } from '../../support/compose/generate.ts';
import { load, said } from '../../support/compose/projects.ts';
import { suite } from '../../support/suite.ts';

const test = suite('fuzzing the Compose loader');

/** `check` says whether the text was accepted, which some must be and some not. */
function fuzz(
  samples: string[],
  pieces: Iterable<string>,
  check: (text: string, sample: number) => boolean,
  numRuns = 2000,
): void {
  const piece = fc.oneof(
    fc.constantFrom('', '9'.repeat(400), ...pieces),
    fc.string({ unit: 'binary', maxLength: 1 }),
  );
  const edits = fc.array(fc.record({ place: fc.nat(), cut: fc.nat(3), piece }), {
    minLength: 1,
    maxLength: 3,
  });
  const verdicts = new Set<boolean>();
  const property = fc.property(fc.nat(samples.length - 1), edits, (sample, changes) => {
    const characters = samples[sample]!.split('');
    for (const { place, cut, piece } of changes)
      characters.splice(place % (characters.length + 1), cut, piece);
    verdicts.add(check(characters.join(''), sample));
  });
  fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns });
  assert.equal(verdicts.size, 2);
}

const lookup = (name: string) => (name === 'A' ? 'hunter2' : undefined);

test('interpolation gives text, or an error that quotes no value', () =>
  fuzz(['a${A}b$A', '${B:-${A:+x}}$$', '${B?$A}'], '${}:-+?A\n', (text) => {
    assert.deepEqual(interpolate(text.replaceAll('$', '$$$$'), lookup), { text, unset: [] });
    const result = interpolate(text, lookup);
    if ('error' in result) assert.doesNotMatch(JSON.stringify(result), /hunter2/);
    return 'text' in result;
  }));

test('an env file gives values that can be written again, or an error within it', () =>
  fuzz(['A=1 # c\nexport B="x\\n$A"\nC: \'y\nz\'\nA\n'], '\n"\'\\#=$ {}', (text) => {
    const [, values] = [true, false].map((raw) => {
      const result = parseEnvFile(text, lookup, { raw });
      if ('line' in result) assert.ok(result.line >= 1 && result.line <= text.split('\n').length);
      return result;
    });
    if (!(values instanceof Map)) return false;
    const again = [...values].map(
      ([name, value]) => `export ${name}="${value.replaceAll(/["$\\]/g, '\\$&')}"\n`,
    );
    assert.deepEqual(parseEnvFile(again.join(''), lookup), values);
    return true;
  }));

test('a command gives words that can be quoted again, or an error', () =>
  fuzz(['a "b c" \'d\' e\\ f', 'a $(b c) `d` 2>&1'], '"\'\\`()$;& \n', (text) => {
    const result = splitCommand(text);
    if ('error' in result) return false;
    const { words } = result;
    assert.deepEqual(splitCommand(words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')), {
      words,
    });
    return true;
  }));

test('a port gives entries that mean the same one by one, or an error', () =>
  fuzz(['80', '127.0.0.1:80-82:90-92/udp', '[::1]:1-5:9'], ':-/[]019', (text) => {
    const result = parsePort(text);
    if (typeof result === 'string') return false;
    for (const port of [result[0]!, result.at(-1)!]) {
      assert.ok(Number.isInteger(port.target) && port.target >= 1 && port.target <= 65_535);
      assert.deepEqual(
        parsePort(`[${port.host_ip ?? ''}]:${port.published ?? ''}:${port.target}/${port.protocol}`),
        [port],
      );
    }
    return true;
  }));

test('a volume is taken apart without loss, or refused', () =>
  fuzz(['/a', './a:/b:ro,z', 'data:/b', 'c:/a:/b'], ':,/.~c', (text) => {
    const result = parseMount(text);
    if (typeof result === 'string') return false;
    assert.equal([result.source, result.target, result.options.join()].filter(Boolean).join(':'), text);
    return true;
  }));

test('a size or a duration is a whole number, or nothing', () => {
  for (const [read, unit] of [
    [readSize, ''],
    [readDuration, 'ms'],
  ] as const) {
    fuzz(['1.5g', '64 MiB', '1m30s', '-1.5h'], '.-e0 kbms', (text) => {
      const amount = read(text);
      if (amount === undefined) return false;
      assert.equal(read(`${BigInt(amount)}${unit}`), amount);
      return true;
    });
  }
});

test('a scalar stays as written, or is a number that its spelling gives again', () =>
  fuzz(['1_000', '0x1F', '010', '1.5e3', '2020-01-02T03:04:05Z'], '_.-+0189xobe:', (text) => {
    const { value, printed } = readScalar(text);
    if (typeof value === 'string') assert.equal(value, text);
    if (typeof value === 'number') assert.equal(Number(printed ?? value), value);
    assert.doesNotMatch(printed ?? '', /NaN|undefined/);
    return typeof value === 'number';
  }));

test('a damaged project is read, or refused with an error in one of its files', () => {
  const projects = Array.from({ length: 40 }, (_, seed) => generateProject(seed));
  const pieces = [...'[]{}:,"$\n'.split(''), 'null', ' !reset ', ' !override ', '[], ', '{}, '];
  const check = (text: string, sample: number): boolean => {
    const { files, call } = projects[sample]!;
    const loaded = load({ ...files, [call.found!]: text }, call);
    assert.equal(
      loaded.problems.some(({ severity }) => severity === 'error'),
      !loaded.project,
    );
    for (const line of said(loaded)) assert.match(line, /^\w+ \/app\//);
    return loaded.project !== undefined;
  };
  fuzz(
    projects.map(({ files, call }) => files[call.found!]!),
    pieces,
    check,
    500,
  );
});

test.run();
