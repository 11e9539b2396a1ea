import * as assert from 'uvu/assert';
import { Redactor } from '../../../inspector/redaction.ts';
import { suite } from '../../support/suite.ts';

const test = suite("the inspector's summary of a context");

const BOUNDS = { depth: 4, items: 2, values: 50 };

test('a map shows its keys, within the bounds, and none of its values', () => {
  const wards = new Map([
    ['first', 'unlearned secret'],
    ['second', { nested: 'unlearned secret' }],
    ['third', 'unlearned secret'],
  ]);

  assert.equal(new Redactor().summary({ wards }, BOUNDS), { wards: ['first', 'second', '… 1 more'] });
});

test.run();
