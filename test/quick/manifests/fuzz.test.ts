/** Damaged text for the small parsers. Templates and whole manifests have their fuzz runs beside their properties. */
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { parsePorts } from '../../../adapters/manifests/application/ports.ts';
import { substitute } from '../../../adapters/manifests/application/substitute.ts';
import { parseDuration } from '../../../adapters/shared/units.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { dataUri, fileUri, isSafeLocalPath, parseUri } from '../../../machines/pipelines/values/uri.ts';
import { suite } from '../../support/suite.ts';

const test = suite('fuzzing the small parsers');

/** `check` says whether the text was accepted. A run in which all or none are has shown little. */
function fuzz(samples: string[], pieces: string[], check: (text: string) => boolean): void {
  const piece = fc.oneof(
    fc.constantFrom('', '9'.repeat(400), ...pieces),
    fc.string({ unit: 'binary', maxLength: 1 }),
  );
  const splices = fc.array(fc.tuple(fc.nat(200), fc.nat(3), piece), { minLength: 1, maxLength: 3 });
  const verdicts = new Set<boolean>();
  fc.assert(
    fc.property(fc.constantFrom(...samples), splices, (sample, edits) => {
      const damaged = edits.reduce((text, [place, cut, added]) => {
        const at = place % (text.length + 1);
        return text.slice(0, at) + added + text.slice(at + cut);
      }, sample);
      verdicts.add(check(damaged));
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: 3000 },
  );
  assert.equal(verdicts.size, 2);
}

test('substitution gives text, or an error that quotes no value', () =>
  fuzz(
    ['a${A}b', '${B:-${A:1:2}}$$', '${A: -3}'],
    [...'${}:- A1'.split(''), '${', '${constructor}'],
    (text) => {
      const result = substitute(text, { A: 'hunter2' });
      assert.doesNotMatch(result.error ?? '', /hunter2/);
      assert.doesNotMatch(result.text, /undefined|NaN|native code/);
      if (!text.includes('$')) assert.deepEqual(result, { text, unset: [] });
      return result.error === undefined;
    },
  ));

test('a URI is refused, or means the same once it is written again', () => {
  const file = fileUri({ digest: 'ab'.repeat(32), isDir: false, localPath: 'out/a.txt' });
  const samples = [file, 'data:text/plain;base64,aGVsbG8=', 'data:a/b;x=%22y%22,%00z'];
  fuzz(samples, [...'%#?&=/,;.-aA0'.split(''), '../', '%2', '%ff', 'dir=true'], (text) => {
    let parsed: ReturnType<typeof parseUri>;
    try {
      parsed = parseUri(text);
    } catch (error) {
      assert.ok(error instanceof Refused, String(error));
      return false;
    }
    if (parsed.scheme !== 'data')
      assert.ok(isSafeLocalPath(parsed.localPath) && /^[0-9a-f]{64}$/.test(parsed.digest));
    const again = parsed.scheme === 'data' ? dataUri(parsed.bytes, parsed.mediaType) : fileUri(parsed);
    assert.deepEqual(
      parseUri(again),
      parsed.scheme === 'data' ? { ...parsed, mediaType: parsed.mediaType.trim() } : parsed,
    );
    return true;
  });
});

test('ports are refused, or all in range', () =>
  fuzz(['80', '8000-8002:80-82/udp', '[::1]:65535:1', '127.0.0.1:80:80'], '0169:-./[] '.split(''), (text) => {
    const range = parsePorts(text);
    for (const port of range ? [range.first.hostPort, range.first.containerPort] : [])
      assert.ok(
        range && Number.isInteger(port) && port >= 1 && range.count >= 1 && port + range.count <= 65_536,
      );
    return range !== undefined;
  }));

test('a duration is refused, or is whole milliseconds that read back', () =>
  fuzz(['1m30s', '1.5h', '2w 3d', '10µs'], [...'019.-+e mshµ'.split(''), 'ms'], (text) => {
    const ms = parseDuration(text);
    if (ms === undefined) return false;
    assert.ok(Number.isSafeInteger(ms) && ms >= 0);
    if (ms < 1e15) assert.equal(parseDuration(`${ms}ms`), ms);
    return true;
  }));

test.run();
