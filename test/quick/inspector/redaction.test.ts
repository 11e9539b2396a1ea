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

test('a secret is also recognised in a URL, in JSON and anywhere in base64', () => {
  const secret = 'p@ss "wörd"/1';
  const redactor = new Redactor();
  redactor.learn(secret);
  const base64 = (text: string) => Buffer.from(text).toString('base64');

  assert.is(redactor.text(`key=${encodeURIComponent(secret)}`), 'key=[removed]');
  assert.is(redactor.text(new URLSearchParams({ key: secret }).toString()), 'key=[removed]');
  assert.is(redactor.text(JSON.stringify({ key: secret })), '{"key":"[removed]"}');
  assert.is(redactor.text(base64(secret)), '[removed]');
  for (const user of ['me:', 'you:', 'them:'])
    assert.match(redactor.text(`Basic ${base64(`${user}${secret}!`)}`), /^Basic \S{4,7}\[removed\]\S{0,5}$/);
  assert.is(redactor.text(base64('me:something else')), base64('me:something else'));
});

test.run();
