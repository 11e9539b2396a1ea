import assert from 'node:assert/strict';
import fc from 'fast-check';
import { suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';

const test = suite('FileSplit in parts');

const ending = fc.constantFrom('\n', '\r\n', '\r');
const quoted = fc.string({ unit: fc.constantFrom('é', '""', '\n', '\r\n', ',', ';'), maxLength: 4 });
const field = fc.oneof(
  fc.constantFrom('a', '1,5', 'é'),
  quoted.map((text) => `"${text}"`),
);
const record = fc.tuple(fc.array(field, { minLength: 1, maxLength: 3 }), fc.constantFrom(',', ';', '\t'));
const UNITS = { csv: record.map(([fields, mark]) => fields.join(mark)), lines: fc.constantFrom('a', '"é') };

for (const [format, unit] of Object.entries(UNITS)) {
  test(`parts of ${format} are the file's own bytes, wherever the chunks end`, async (context) => {
    const { files, value, run } = steps(context);
    const input = await value('unread');
    const file = fc.array(fc.tuple(unit, ending), { maxLength: 8 });
    const sizes = fc.integer({ min: 1, max: 4 });
    await fc.assert(
      fc.asyncProperty(
        file,
        sizes,
        sizes,
        fc.boolean(),
        fc.boolean(),
        async (rows, lines, step, header, isCut) => {
          // The first 4 KiB are always read as one chunk.
          const written = [
            `${'h'.repeat(4096)}\n`,
            ...rows.map((row, at) => (isCut && at === rows.length - 1 ? row[0] : row.join(''))),
          ];
          const bytes = Buffer.from(written.join(''));
          async function* read() {
            yield bytes.subarray(0, 4096);
            for (let at = 4096; at < bytes.length; at += step) yield bytes.subarray(at, at + step);
          }
          const head = header ? written.shift() : '';
          const expected = [];
          while (written.length > 0) expected.push(head + written.splice(0, lines).join(''));
          const options = { format, lines: `${lines}`, header: `${header}` };
          assert.deepEqual(
            (await run('FileSplit', options, [input], { files: { ...files, read } })).texts,
            expected,
          );
        },
      ),
      { numRuns: 150, seed: 1 },
    );
  });
}

test('CSV as spreadsheets save it gives whole records', async (context) => {
  const { value, run } = steps(context);
  const text = 'sep=;\r\na;b\r\n1;"x\r\ny"\r\n\r\n2;é\r\n\r\n';
  for (const bytes of [text, `\uFEFF${text}`, Buffer.from(`\uFEFF${text}`, 'utf16le')]) {
    const { texts } = await run('FileSplit', { format: 'csv', header: 'true' }, [await value(bytes)]);
    assert.deepEqual(texts, ['sep=;\r\na;b\r\n1;"x\r\ny"\r\n', 'sep=;\r\na;b\r\n\r\n2;é\r\n']);
  }
  const bare = await run('FileSplit', { format: 'csv' }, [await value('1,"x\ny"\n\n2,z'), await value('')]);
  assert.deepEqual(bare.texts, ['1,"x\ny"', '2,z']);
});

test('broken CSV fails with its file and line', async (context) => {
  const { value, run } = steps(context);
  for (const [last, problem] of [
    ['"open\r\n3,4\r\n', 'opens a quote that is never closed'],
    ['5" disk\r\n', 'has a quote inside a field'],
    ['"open\r\n3,"4"\r\n', 'has a quote that is not closed'],
    [`"${'x'.repeat(17 * 2 ** 20)}`, 'is longer than 16 MiB'],
  ]) {
    const input = await value(`a,b\r\n1,"x\r\ny"\r\n\r\n2,${last}`, 'in.csv');
    const message = new RegExp(`"in.csv".* line 5 ${problem}`);
    await assert.rejects(run('FileSplit', { format: 'csv', lines: '9' }, [input]), {
      name: 'Refused',
      message,
    });
  }
});

test('each result names the one value that it came from', async (context) => {
  const { value, run } = steps(context);
  const inputs = [await value('1'), await value('2')];
  for (const type of ['FileSplit', 'JSONQuery']) {
    const { payloads } = await run(type, { query: '.' }, inputs);
    assert.deepEqual(
      payloads.map((payload: any) => payload.parent),
      ['k-i1', 'k-i2'],
    );
  }
});

test.run();
