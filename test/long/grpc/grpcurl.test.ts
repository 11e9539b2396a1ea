import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { renderTemplateBytes } from '../../../machines/template/index.ts';
import { runProgram } from '../../support/rig-programs.ts';
import { suite } from '../../support/suite.ts';
import { serve } from '../../support/grpc/serve.ts';

const PROTO = fileURLToPath(new URL('../../../proto', import.meta.url));
const grpcurl = (...args: string[]) => runProgram('grpcurl', ['-plaintext', ...args]);

const test = suite('gRPC from an independent client', { needs: ['grpcurl'] });

test('reflection lists what is served, and describes it', async (context) => {
  const { address } = await serve(context);
  assert.deepEqual((await grpcurl(address, 'list')).split('\n'), [
    'fs.FileSystem',
    'task.OutputFileSystemService',
    'task.OutputReadyNotifier',
    'task.SnapshotService',
  ]);
  const described = await grpcurl(address, 'describe', 'task.CreateFileURIRequest');
  assert.match(described, /string OutputName = 2;\s+string LocalPath = 7;\s+bool IsDir = 8;/);
});

test("every file of proto/ is accepted by Go's protobuf compiler", async () => {
  const files = readdirSync(PROTO).flatMap((name) => (name.endsWith('.proto') ? ['-proto', name] : []));
  assert.deepEqual((await grpcurl('-import-path', PROTO, ...files, 'list')).split('\n'), [
    'annotatedvalue.AnnotatedValuePublisher',
    'annotatedvalue.AnnotatedValueSource',
    'fs.FileSystem',
    'pipeline.AgentRegistry',
    'task.OutputFileSystemService',
    'task.OutputReadyNotifier',
    'task.SnapshotService',
    'tracking.StatisticsSink',
  ]);
});

for (const [how, flags] of [
  ['reflection', []],
  ['the proto files', ['-import-path', PROTO, '-proto', 'task.proto', '-proto', 'fs.proto']],
] as const) {
  test(`an executor pulls, renders, publishes and acks through ${how}`, async (context) => {
    const { address, seen } = await serve(context, {
      executeTemplate: (text, snapshot) =>
        renderTemplateBytes(text, snapshot, async (uri) => Buffer.from(uri.slice(6))),
    });
    const call = async (method: string, request: object) =>
      JSON.parse(await grpcurl(...flags, '-d', JSON.stringify(request), address, method));

    const { Snapshot } = await call('task.SnapshotService/Next', { WaitTimeout: '30s' });
    assert.equal(Snapshot.ID, 's7');
    assert.deepEqual(Object.values(Snapshot.Inputs[0].AnnotatedValues[0]), [
      'v1',
      'drop',
      'out',
      'data:,hi',
      '2026-01-02T03:04:05.678Z',
    ]);
    const Template = '{{range .inputs.src}}{{readURIAsText .uri}}{{end}}!';
    assert.deepEqual(await call('task.SnapshotService/ExecuteTemplate', { Snapshot, Template }), {
      Result: btoa('hi!'),
    });
    await assert.rejects(
      call('task.SnapshotService/ExecuteTemplate', { Template: '{{if}}' }),
      /InvalidArgument\s+Message: template line 1, column 5/,
    );
    const { URI } = await call('task.OutputFileSystemService/CreateFileURI', {
      OutputName: 'out',
      LocalPath: 'f',
    });
    assert.equal(atob((await call('fs.FileSystem/CreateFileView', { URI })).Content), URI);
    assert.deepEqual(
      await call('task.OutputReadyNotifier/OutputReady', { OutputName: 'out', AnnotatedValueData: URI }),
      {
        Accepted: true,
        AnnotatedValueID: 'v2',
      },
    );
    await call('task.SnapshotService/Ack', { SnapshotID: Snapshot.ID });
    assert.deepEqual(seen, [
      ['createFileUri', { output: 'out' }, 'f'],
      ['outputReady', 'out', 'koalja-file://n/v#f', undefined],
      ['ack', 's7'],
    ]);
  });
}

test.run();
