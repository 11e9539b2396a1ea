import * as assert from 'uvu/assert';
import { renderTemplate, taskData } from '../../../machines/template/index.ts';
import { suite } from '../../support/suite.ts';
import { accepted, read, refused, warned } from '../../support/manifests/read.ts';

const test = suite('pipeline manifests');

/** A FileDrop that feeds one executor, after `edit` has changed it. */
function pipeline(edit: (parts: any) => unknown = () => {}) {
  const drop = {
    name: 'drop',
    type: 'FileDrop',
    outputs: [{ name: 'file', typeRef: 'text', ready: 'Auto' }],
  };
  const input = { name: 'src', typeRef: 'text' };
  const output = { name: 'out', typeRef: 'text' };
  const executor = { image: 'busybox' };
  const task = { name: 'count', inputs: [input], outputs: [output], executor };
  const link = { name: 'drop-to-count', sourceRef: 'drop/file', destinationRef: 'count/src' };
  const spec = { tasks: [drop, task], links: [link], types: [{ name: 'text', protocol: 'File' }] };
  const root = {
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name: '1lines' },
    spec,
  };
  edit({ root, spec, drop, task, input, output, executor, link });
  return root;
}

const set = (part, fields) => pipeline((parts) => Object.assign(parts[part], fields));
const taskOf = async (manifest) => (await accepted(manifest)).tasks[1];
const typed = (type, options = {}) =>
  set('task', { type, executor: null, outputs: [{ name: 'out', typeRef: 'text', ready: 'Auto', options }] });
const source = (type, options) =>
  set('drop', { type, outputs: [{ name: 'file', typeRef: 'text', ready: 'Auto', options }] });
const taskExecutor = (name, namespace, container, type = 'Resize') => ({
  apiVersion: 'agents.aljabr.io/v1alpha1',
  kind: 'TaskExecutor',
  metadata: { name, namespace },
  spec: { type, container, routes: [{ name: 'ui', port: 8080 }] },
});

test('defaults are filled in', async () => {
  const { tasks, ...spec } = await accepted(pipeline());
  assert.equal(spec, {
    kind: 'Pipeline',
    name: '1lines',
    namespace: 'default',
    links: [
      { name: 'drop-to-count', from: { task: 'drop', output: 'file' }, to: { task: 'count', input: 'src' } },
    ],
    retention: { intermediates: { maxAgeMs: 604_800_000 }, results: {} },
  });
  const { written, ...task } = tasks[1];
  assert.equal(task, {
    name: 'count',
    executor: {
      image: 'busybox',
      pullPolicy: 'IfNotPresent',
      env: {},
      options: {},
      kubernetesOnly: [],
      container: { name: 'executor', image: 'busybox' },
    },
    inputs: [{ name: 'src', typeRef: 'text', min: 1, max: 1, slide: 1 }],
    outputs: [{ name: 'out', typeRef: 'text', ready: 'Succeeded', options: {} }],
    snapshotPolicy: 'AllNew',
    launchPolicy: 'Auto',
    servicePorts: [],
    routes: [],
    options: {},
    concurrency: 1,
    retries: 2,
    warm: false,
    cache: false,
  });
  assert.is(tasks[0].launchPolicy, 'Custom');
  assert.equal(await taskOf(set('task', { snapshotPolicy: '', launchPolicy: '' })), tasks[1]);
});

test('our own fields are read', async () => {
  const service = {
    ports: [
      { name: 'a', port: 80 },
      { name: 'b', port: 81, localPort: 9000 },
    ],
  };
  const task = await taskOf(
    set('task', { concurrency: '4', retries: 0, timeout: '90s', warm: true, cache: 'true', service }),
  );
  assert.equal(
    [task.concurrency, task.retries, task.timeoutMs, task.warm, task.cache],
    [4, 0, 90_000, true, true],
  );
  assert.equal(
    task.servicePorts.map(({ localPort }) => localPort),
    [80, 9000],
  );
  const { retention } = await accepted(
    set('spec', {
      retention: { intermediates: { maxSize: '1GB' }, results: { maxAge: '365d', maxSize: '10GiB' } },
    }),
  );
  assert.equal(retention, {
    intermediates: { maxAgeMs: 604_800_000, maxBytes: 1e9 },
    results: { maxAgeMs: 365 * 86_400_000, maxBytes: 10 * 2 ** 30 },
  });
});

test('sequence lengths give the limits of a slot', async () => {
  const cases: [object, number[]][] = [
    [{ minSequenceLength: 3 }, [3, 3]],
    [{ maxSequenceLength: 3 }, [1, 3]],
    [{ minSequenceLength: 0, maxSequenceLength: 0 }, [1, 1]],
    [{ minSequenceLength: 4, maxSequenceLength: 2 }, [4, 4]],
    [{ requiredSequenceLength: 2, minSequenceLength: 5, maxSequenceLength: 9 }, [2, 2]],
    [{ requiredSequenceLength: 10_000 }, [10_000, 10_000]],
  ];
  for (const [lengths, limits] of cases) {
    const [{ min, max }] = (await taskOf(set('input', lengths))).inputs;
    assert.equal([min, max], limits);
  }
});

test('a Kubernetes container is mapped, and what only Kubernetes can do is listed', async () => {
  const { executor } = await taskOf(
    set('executor', {
      imagePullPolicy: 'Always',
      workingDir: '/work',
      env: [
        { name: 'A', value: '$(B) ${C}' },
        { name: 'N', value: 1 },
        { name: 'S', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } },
      ],
      resources: {
        limits: { memory: '64Mi', cpu: '500m', 'nvidia.com/gpu': 1, 'ephemeral-storage': '1Gi' },
        requests: { cpu: 1 },
      },
      securityContext: {
        runAsUser: 0,
        runAsGroup: 5,
        readOnlyRootFilesystem: true,
        allowPrivilegeEscalation: false,
        capabilities: { drop: ['ALL'] },
        seccompProfile: { type: 'RuntimeDefault' },
      },
      volumeMounts: [{ name: 'v', mountPath: '/v' }],
      tty: false,
    }),
  );
  assert.equal([executor.pullPolicy, executor.env], ['Always', { A: '$(B) ${C}', N: '1' }]);
  assert.equal(executor.options, {
    workDir: '/work',
    memoryBytes: 2 ** 26,
    cpus: 0.5,
    gpus: 1,
    user: '0:5',
    readOnlyRoot: true,
    capDrop: ['ALL'],
    securityOpt: ['no-new-privileges'],
  });
  assert.equal(executor.kubernetesOnly, [
    'volumeMounts',
    'env[2].valueFrom',
    'resources.limits.ephemeral-storage',
    'securityContext.seccompProfile',
  ]);
  assert.equal(executor.container.volumeMounts, [{ name: 'v', mountPath: '/v' }]);
  await warned(set('executor', { comand: ['true'] }), /did you mean "command"/);
});

test('templates see the task as written, with zero values for the rest', async () => {
  const { written } = await taskOf(set('output', { options: { 'my-key': 'v' } }));
  const template =
    '{{.Name}}|{{.LaunchPolicy}}|{{index (index .Outputs 0).Options "my-key"}}|{{(index .Outputs 0).Options.none}}|{{.Executor.Image}}';
  assert.is(
    await renderTemplate(template, taskData(written), () => Promise.reject(new Error('unused'))),
    'count||v||busybox',
  );
});

test('each mistake is refused with its field', async () => {
  const second = (fields) =>
    pipeline(({ task, spec }) => {
      task.inputs.push({ name: 'more', typeRef: 'text', ...fields });
      spec.types.push({ name: 'csv', protocol: 'File' });
      spec.tasks[0].outputs.push({ name: 'other', typeRef: fields.typeRef ?? 'text' });
      spec.links.push({ name: 'more', sourceRef: 'drop/other', destinationRef: 'count/more' });
    });
  const policy = (snapshotPolicy, lengths) =>
    pipeline(({ task, input }) => Object.assign(input, lengths) && Object.assign(task, { snapshotPolicy }));
  const mistakes: [object, RegExp][] = [
    [set('root', { metadata: { name: 'a.b' } }), /metadata.name: must start/],
    [set('task', { name: 'a>' }), /tasks\[1\].name: must start with a letter/],
    [set('output', { name: 'a b' }), /outputs\[0\].name/],
    [set('spec', { tasks: [], links: [] }), /spec.tasks: must not be empty/],
    [set('task', { executor: null }), /needs "type" or "executor"/],
    [set('executor', { image: '' }), /image: must not be empty/],
    [set('task', { snapshotPolicy: 'SlidingWindows' }), /did you mean "SlidingWindow"/],
    [set('task', { service: { ports: [] } }), /ports: must not be empty/],
    [set('task', { service: { ports: [{ name: 'p', port: 40000 }] } }), /at most 32768/],
    [set('task', { concurrency: 0 }), /at least 1/],
    [set('input', { maxSequenceLength: 10_001 }), /at most 10,000 values/],
    [set('input', { minSequenceLength: 2, slide: 3 }), /slide: must be from 1 to .*\(2\)/],
    [policy('SwapNew4Old', { maxSequenceLength: 2 }), /maxSequenceLength: must be 1/],
    [policy('SlidingWindow', { minSequenceLength: 2, maxSequenceLength: 3 }), /must equal/],
    [set('input', { typeRef: 'txet' }), /typeRef: .*did you mean "text"/],
    [set('spec', { types: [{ name: 'text', protocol: 'S3' }] }), /protocol: .*use File/],
    [second({ mergeInto: 'scr' }), /did you mean "src"/],
    [second({ mergeInto: 'more' }), /into itself/],
    [second({ mergeInto: 'src', typeRef: 'csv' }), /has type "text", and this input "csv"/],
    [set('link', { sourceRef: 'drop/flie' }), /task "drop" has no output "flie"; did you mean "drop\/file"/],
    [set('link', { destinationRef: 'cuont/src' }), /no task "cuont"; did you mean "count\/src"/],
    [set('link', { sourceRef: 'drop' }), /must read task\/output/],
    [set('spec', { links: [] }), /inputs\[0\]: no link ends here/],
    [pipeline(({ spec, link }) => spec.links.push({ ...link, name: 'twice' })), /already ends at this input/],
    [
      pipeline(({ spec, drop }) => spec.tasks.push(drop)),
      /tasks\[2\].name: "drop" is already used on line \d+/,
    ],
    [
      pipeline(({ spec, input }) => spec.types.push({ name: (input.typeRef = 'csv'), protocol: 'File' })),
      /gives type "text", but count\/src takes "csv"/,
    ],
    [set('executor', { resources: { limits: { memory: '512m' } } }), /write Mi/],
    [set('root', { apiVersion: 'koalja.aljabr.io/v1' }), /apiVersion: must be koalja.aljabr.io\/v1alpha1/],
    [set('root', { kind: 'Pipline' }), /did you mean "Pipeline"/],
    [set('root', { apiVersion: 'agents.aljabr.io/v1alpha1' }), /apiVersion: must be/],
  ];
  for (const [manifest, pattern] of mistakes) await refused(manifest, pattern);
  assert.is((await taskOf(second({ mergeInto: 'src' }))).inputs[1].mergeInto, 'src');
  await accepted(set('link', { sourceRef: 'count/out' }));
});

test('templates are parsed, and their references checked', async () => {
  const arg = (text, input = {}) =>
    pipeline(
      (parts) => Object.assign(parts.input, input) && Object.assign(parts.executor, { args: ['-c', text] }),
    );
  const list = { maxSequenceLength: 2 };
  await refused(arg('{{ .inputs.src.path '), /executor.args\[1\]: template line 1/);
  await refused(arg('{{ .inputs.scr.path }}'), /no input "scr"; did you mean "src"/);
  await refused(arg('{{ (index .outputs "put").path }}'), /no output "put"/);
  await refused(arg('{{ range .inputs.src }}{{ $.output.out }}{{ end }}', list), /did you mean "outputs"/);
  await refused(arg('{{ .inputs.src.path }}', list), /is a list/);
  await refused(arg('{{ .tasks.drop.service.name }}'), /declares no "service"/);
  await refused(
    typed('REST', { url: '{{ .snapshot.nope.uri }}', method: 'GET' }),
    /options.url: .*no input "nope"/,
  );
  await refused(arg('{{ range .inputs.src }}{{ .pth }}{{ end }}', list), /did you mean "path"/);
  await warned(arg('{{ range .inputs.src }}{{ or .pth "-" }}{{ end }}', list), /did you mean "path"/);
  const fine =
    '$(cat {{ (index .inputs.src 0).path }}) {{ with .outputs.out }}{{ .dir }}{{ end }} {{ (index .outputs ((index .task.Outputs 0).Name)).path }}';
  assert.equal((await read(arg(fine, list))).problems, []);
});

test('built-in types are checked', async () => {
  assert.equal((await taskOf(typed('JSONQuery', { query: '.a' }))).options, { query: '.a' });
  assert.equal(
    (
      await taskOf(
        set('task', { type: 'FolderSink', executor: null, outputs: [], options: { path: '/out' } }),
      )
    ).options,
    { path: '/out' },
  );
  await accepted(source('Schedule', { cron: '*/5 * * * *', timezone: 'Europe/Paris' }));
  await warned(source('FolderWatch', { path: '/in', patern: '*.csv' }), /did you mean "pattern"/);
  await refused(typed('JSONQuery'), /outputs\[0\].options.query: is required/);
  await refused(typed('FileDrop'), /takes no inputs/);
  const outputs = [{ name: 'out', ready: 'Succeeded' }];
  await refused(set('task', { type: 'FileSplit', executor: null, outputs }), /ready: must be Auto/);
  await refused(source('Schedule', { cron: '61 * * * *' }), /cron pattern/);
  await refused(
    source('Schedule', { cron: '0 * * * *', timezone: 'Europe/Pari' }),
    /did you mean "Europe\/Paris"/,
  );
  await refused(source('NATS', { subject: 'a.>.b' }), /NATS subject/);
  await refused(source('FolderWatch', { path: '/in', settle: '2' }), /with its unit/);
  await refused(source('DBQuery', {}), /type: DBQuery is not supported.*TaskExecutor/);
  await refused(typed('constructor'), /is not built in/);
});

test("a type is looked up in the pipeline's namespace, then in koalja-system", async () => {
  const system = taskExecutor('a', 'koalja-system', { image: 'shared' });
  const own = taskExecutor('a', 'default', { image: 'own' });
  assert.is((await taskOf([typed('Resize'), system])).executor.image, 'shared');
  const { executor, routes } = await taskOf([typed('Resize'), system, own]);
  assert.equal([executor.image, routes], ['own', [{ name: 'ui', port: 8080, enableWebsockets: false }]]);
  assert.is((await taskOf([set('task', { type: 'Resize' }), own])).executor.image, 'busybox');
  await accepted([source('DBQuery', {}), taskExecutor('db', 'default', { image: 'db' }, 'DBQuery')]);
  await refused([typed('Resise'), own], /did you mean "Resize"/);
  await refused([typed('Resize'), taskExecutor('a', 'other', { image: 'x' })], /is in namespace "other"/);
  await refused([typed('Resize'), own, taskExecutor('b', 'default', { image: 'x' })], /both "a" and "b"/);
  const reading = (text) => [typed('Resize'), taskExecutor('a', 'default', { image: 'x', args: [text] })];
  await refused(
    reading('{{ .inputs.image.path }}'),
    /args\[0\] of TaskExecutor "a": this task has no input "image"/,
  );
  await accepted(reading('{{ with .inputs.image }}{{ .path }}{{ end }}'));
});

test('other kinds are skipped with a note', async () => {
  const others = [
    ['v1', 'ConfigMap'],
    ['tekton.dev/v1', 'Pipeline'],
    ['agents.aljabr.io/v1alpha1', 'Pipeline'],
  ];
  const { specs, notes, errors } = await read([
    ...others.map(([apiVersion, kind]) => ({ apiVersion, kind })),
    pipeline(),
  ]);
  assert.equal([specs.length, notes.length, errors], [1, 3, []]);
  assert.match(notes[0], 'skipped a document of kind "ConfigMap"');
});

test.run();
