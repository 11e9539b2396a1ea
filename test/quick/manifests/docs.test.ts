import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { applicationSchema } from '../../../adapters/manifests/application/schema.ts';
import { pipelineSchema } from '../../../adapters/manifests/pipeline/schema.ts';
import { suite } from '../../support/suite.ts';
import { read } from '../../support/manifests/read.ts';

const test = suite('the manifest pages');

const page = (name) => readFileSync(new URL(`../../../docs/${name}-manifest.md`, import.meta.url), 'utf8');

test('their whole examples are valid', async () => {
  const blocks = (page('application') + page('pipeline')).matchAll(
    /```yaml\n((?:name|apiVersion):[^`]*)```/g,
  );
  const examples = [...blocks].map(([, text]) => text);
  const { specs, problems } = await read(examples.join('---\n'), { SYNPSE_DEVICE_NAME: 'hall' });
  assert.equal([specs.map(({ name }) => name), problems], [['wiki', 'kiosk', 'words', 'gzip'], []]);
});

test('they name every field of a container and of a task', () => {
  const fields = {
    application: applicationSchema.shape.spec.shape.containers.unwrap().element.shape,
    pipeline: pipelineSchema.shape.spec.shape.tasks.element.shape,
  };
  for (const [name, shape] of Object.entries(fields)) {
    assert.equal(
      Object.keys(shape).filter((field) => !page(name).includes(`\`${field}`)),
      [],
    );
  }
});

test.run();
