import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { type Outcome, outcomeOf } from '../../support/template/world.ts';
import { WRITTEN } from '../../support/template/written.ts';

const { cases } = JSON.parse(
  readFileSync(new URL('../../support/template/fixtures/go-table.json', import.meta.url), 'utf8'),
) as {
  cases: [string, Outcome][];
};

const test = suite("templates against Go's recorded answers");

test('every template gives the bytes that Go gave, or fails at the same stage', async () => {
  assert.ok(cases.length >= 1000);
  for (const [text, expected] of cases) assert.equal([text, await outcomeOf(text)], [text, expected]);
});

test('the table holds every hand-written case', () => {
  const recorded = new Set(cases.map(([text]) => text));
  const absent = WRITTEN.filter((text) => !recorded.has(text));
  assert.equal(absent, [], 'run: npm run test:go -- --record');
});

test.run();
