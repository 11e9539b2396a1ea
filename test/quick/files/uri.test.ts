import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { Refused } from '../../../machines/kit/errors.ts';
import { kubernetesName, serviceHostname } from '../../../machines/pipelines/names.ts';
import {
  dataUri,
  fileUri,
  isSafeLocalPath,
  parseUri,
  safeLocalPath,
} from '../../../machines/pipelines/values/uri.ts';
import { suite } from '../../support/suite.ts';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 1) });

const test = suite('URIs and names');
const digest = 'ab'.repeat(32);
const sha1 = (text: string) => createHash('sha1').update(text).digest('hex');
const pathLike = fc.string({ unit: fc.constantFrom(...'ab-./ _;$`\n\0é*'.split('')), maxLength: 30 });

function data(uri: string) {
  const parsed = parseUri(uri);
  assert.ok(parsed.scheme === 'data');
  return { mediaType: parsed.mediaType, bytes: Buffer.from(parsed.bytes) };
}

test('data URIs are read in every form of RFC 2397', () => {
  for (const [uri, mediaType, text] of [
    ['data:,a+b%20c', 'text/plain', 'a+b c'],
    ['data:,', 'text/plain', ''],
    ['DATA:text/csv,a,b', 'text/csv', 'a,b'],
    ['data:;charset=utf-8,é%C3%A9', 'text/plain;charset=utf-8', 'éé'],
    ['data:a/b; charset=x;base64,aGk=', 'a/b; charset=x', 'hi'],
    ['data:;BASE64,aGk%3D', 'text/plain', 'hi'],
    ['data:;base64,aGk', 'text/plain', 'hi'],
  ] as const) {
    assert.deepEqual(data(uri), { mediaType, bytes: Buffer.from(text) }, uri);
  }
});

test('any bytes and any media type survive a data URI', () => {
  fc.assert(
    fc.property(
      fc.uint8Array({ maxLength: 20_000, size: 'max' }),
      fc.string({ unit: 'grapheme' }),
      (bytes, text) => {
        const mediaType = `a/b; x="${text}"`;
        assert.deepEqual(data(dataUri(bytes, mediaType)), { mediaType, bytes: Buffer.from(bytes) });
      },
    ),
  );
});

test('percent-encoding carries bytes that are not text', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => {
      const hex = Buffer.from(bytes).toString('hex');
      assert.equal(data(`data:,${hex.replace(/../g, '%$&')}`).bytes.toString('hex'), hex);
    }),
  );
});

test('a file URI gives back what it was made of', () => {
  const plain = { digest, isDir: false, localPath: 'output/a.txt' };
  assert.equal(fileUri(plain), `koalja-file://troupe/${digest}?dir=false#output/a.txt`);
  for (const parts of [plain, { ...plain, isDir: true }, { ...plain, executable: true as const }]) {
    assert.deepEqual(parseUri(fileUri(parts)), { scheme: 'koalja-file', ...parts });
  }
});

test('malformed and foreign URIs are refused, without repeating a password', () => {
  const ours = `koalja-file://troupe/${digest}?dir=false#`;
  const paths = [
    '',
    '/a',
    'a/',
    'a//b',
    '../a',
    'a/./b',
    '-rf',
    'a/-b',
    'a b',
    'a\n',
    '$(id)',
    'a'.repeat(256),
  ];
  const others = [
    '',
    'data:a',
    'data:,%z1',
    'data:;base64,@@',
    'ftp://me:hunter2@host/a',
    'koalja-file://node/v#a',
  ];
  for (const uri of [...others, ...paths.map((path) => ours + path)]) {
    assert.throws(
      () => parseUri(uri),
      (error) => error instanceof Refused && !error.message.includes('hunter2'),
      uri,
    );
  }
});

test('any path can be made safe for a shell, and a safe one stays as it is', () => {
  fc.assert(
    fc.property(fc.oneof(pathLike, fc.string({ unit: 'binary', maxLength: 3000, size: 'max' })), (path) => {
      const safe = safeLocalPath(path);
      assert.match(safe, /^[A-Za-z0-9._/-]+$/);
      assert.doesNotMatch(safe, /\.\.|^[-/]|\/-/);
      assert.ok(isSafeLocalPath(safe));
      assert.equal(safe === path, isSafeLocalPath(path));
    }),
    { numRuns: 500 },
  );
});

test('Kubernetes names are those of Koalja', () => {
  assert.equal(kubernetesName('inputFile', sha1), 'inputfile-7109d01');
  assert.equal(kubernetesName('a'.repeat(63), sha1), 'a'.repeat(63));
  assert.equal(kubernetesName('a'.repeat(64), sha1), `${'a'.repeat(55)}-${sha1('a'.repeat(64)).slice(0, 7)}`);
  assert.equal(serviceHostname('shop', 'web', 'default', sha1), 'shop-x-web.default.svc');
});

test('Kubernetes names are short, lower case and distinct', () => {
  const name = fc.string({ unit: fc.constantFrom('a', 'A', '-'), maxLength: 90, size: 'max' });
  fc.assert(
    fc.property(name, (stem) => {
      const fixed = ['a', 'A', 'b'].map((end) => kubernetesName(stem + end, sha1));
      for (const each of fixed) assert.match(each, /^[a-z0-9-]{1,63}$/);
      assert.equal(new Set(fixed).size, 3);
    }),
  );
});

test.run();
