import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { Redactor } from '../../../inspector/redaction.ts';
import { filePreview } from '../../../inspector/server/previews.ts';
import { suite } from '../../support/suite.ts';

const test = suite("the inspector's previews");

const redactor = new Redactor();
redactor.learn('correct-horse');
const previewOf = (bytes: Buffer, name?: string): Promise<any> =>
  filePreview(Readable.from([bytes]), { name, size: bytes.length }, redactor);

const SAVINGS = [
  (text: string) => Buffer.from(text),
  (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`),
  (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
];

test('a table and JSON look the same however they were saved, and show no secret', async () => {
  const rows = [
    ['well', 'note'],
    ['Ä1', '[removed]'],
  ];
  for (const saved of SAVINGS) {
    for (const delimiter of [',', ';', '\t']) {
      const table = 'well|note\nÄ1|"correct-horse"\n'.replaceAll('|', delimiter);
      assert.equal((await previewOf(saved(table))).rows, rows);
    }
    assert.is((await previewOf(saved('{"a":1}'))).text, '{\n  "a": 1\n}');
  }
});

test('prose with commas is text, and a secret across the cut is left out', async () => {
  assert.is((await previewOf(Buffer.from('Well, then\nYes, now\n'), 'notes.txt')).kind, 'text');
  for (const saved of SAVINGS)
    for (const before of [16_380, 16_390, 32_760, 32_775]) {
      const { text } = await previewOf(saved(`${'x'.repeat(before)}correct-horse${'x'.repeat(50_000)}`));
      assert.not.match(text, 'c');
    }
});

test.run();
