import assert from 'node:assert/strict';
import fc from 'fast-check';
import { renderTemplate, renderTemplateBytes, TemplateError } from '../../../machines/template/index.ts';
import { suite } from '../../support/suite.ts';
import { templates } from '../../support/template/generate.ts';
import { DATA, readUri } from '../../support/template/world.ts';

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: 500 };
const anyText = fc.oneof(fc.string(), fc.string({ unit: 'binary' }));
const render = (text: string, data: unknown) => renderTemplate(text, data, readUri);

const test = suite('template properties');

test('text without an action is left alone', () =>
  fc.assert(
    fc.asyncProperty(anyText, async (text) => {
      fc.pre(!text.includes('{{'));
      assert.equal(await render(text, {}), text);
    }),
    RUNS,
  ));

test('data is inserted as it is, and never read as a template', () =>
  fc.assert(
    fc.asyncProperty(anyText, anyText, async (key, text) => {
      const value = `{{.key}}${text}`;
      const output = await render('{{index .map .key}}{{len (index .map .key)}}', {
        key,
        map: { [key]: value },
      });
      assert.equal(output, value + Buffer.byteLength(value));
    }),
    RUNS,
  ));

test('any bytes survive being read, quoted with %q and parsed again', () =>
  fc.assert(
    fc.asyncProperty(fc.uint8Array(), async (payload) => {
      const quoted = await renderTemplate('{{readURIAsText "x" | printf "%q"}}', {}, async () => payload);
      assert.deepEqual(await renderTemplateBytes(`{{${quoted}}}`, {}, readUri), payload);
    }),
    RUNS,
  ));

test('urlquery is undone by a URL parser', () =>
  fc.assert(
    fc.asyncProperty(anyText, async (text) => {
      assert.equal(new URLSearchParams(await render('q={{urlquery .}}', text)).get('q'), text);
    }),
    RUNS,
  ));

test('a float printed in decimal or hexadecimal reads back as itself', () =>
  fc.assert(
    fc.asyncProperty(fc.double({ min: 1e-300, max: Number.MAX_VALUE, noNaN: true }), async (value) => {
      for (const verb of ['%v', '%.17e', '%x']) {
        const literal = await render(`{{printf "${verb}" ${value.toExponential()}}}`, {});
        assert.equal(Number(await render(`{{${literal}}}`, {})), value);
      }
    }),
    RUNS,
  ));

test('a damaged template renders, or fails with a TemplateError that points into it', async () => {
  let failures = 0;
  await fc.assert(
    fc.asyncProperty(templates, fc.nat(), fc.nat(3), anyText, async (whole, place, removed, inserted) => {
      const at = place % whole.length;
      const text = whole.slice(0, at) + inserted.slice(0, 2) + whole.slice(at + removed);
      await renderTemplate(text, DATA, async () => Buffer.from('hi')).catch((error: unknown) => {
        failures++;
        assert.ok(error instanceof TemplateError, String(error));
        assert.ok(error.offset >= 0 && error.offset < text.length);
      });
    }),
    { ...RUNS, numRuns: 3000 },
  );
  assert.ok(failures > 300 && failures < 3000);
});

test.run();
