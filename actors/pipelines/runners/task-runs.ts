/** What a task type is given, built on the few calls that reach a task's streams. */
import type { Produced } from '../../../machines/pipelines/task/ledger.ts';
import { namingData, valueData } from '../../../machines/pipelines/template-data.ts';
import { checkedTraits, timeOf } from '../../../machines/pipelines/values/traits.ts';
import type {
  Payload,
  SnapshotContents,
  Traits,
  ValueRef,
} from '../../../machines/pipelines/values/value.ts';
import { asText, OutsideText, preparedData, renderTemplatePieces } from '../../../machines/template/index.ts';
import { payloadOf } from '../../ports/files.ts';
import type { Secrets } from '../../ports/state.ts';
import type {
  BuiltInType,
  KeyedPayload,
  PayloadContent,
  WholeSourceRun,
  WholeStepRun,
} from '../../ports/task-types.ts';
import { OptionSecrets } from './option-secrets.ts';
import { readerOf, render } from './rendering.ts';

export interface StepParts
  extends Pick<
      WholeStepRun,
      'pipeline' | 'spec' | 'files' | 'notes' | 'signal' | 'snapshotId' | 'resolve' | 'setAside'
    >,
    SnapshotContents {
  readonly secrets: Secrets;
  /** What templates see besides names, keys and time. */
  readonly templateData: () => object;
  readonly add: (payloads: readonly Omit<Produced, 'output'>[]) => Promise<void>;
}

export interface SourceParts
  extends Omit<WholeSourceRun, 'task' | 'publish' | 'publishAll' | 'publishGroup'> {
  /** A quicker `add` for several. It spares from the sweep what `stored` stores. */
  readonly addAll?: (stored: () => Promise<readonly KeyedPayload[]>) => Promise<void>;
  readonly add: (payload: Payload, key?: string) => Promise<string>;
}

const UTF8 = new TextEncoder();
const BINARY = 'application/octet-stream';

function store({ files, signal }: StepParts | SourceParts, content: PayloadContent): Promise<Payload> {
  if (typeof content === 'string') return files.putSmall(UTF8.encode(content), 'text/plain');
  return content instanceof Uint8Array
    ? files.putSmall(content, BINARY)
    : payloadOf(files, content, BINARY, { signal });
}

function described(payload: Payload, traits: Traits): Payload {
  return Object.assign({}, payload, checkedTraits(traits));
}

type Step = Extract<BuiltInType, { kind: 'step' }>;

type Naming = Traits & { readonly inputs?: Readonly<Record<string, Traits | readonly Traits[]>> };

/** With its names and keys known for what they are. */
function marked({ name, keys = {}, inputs, ...rest }: Naming): object {
  const mapped = <T>(map: Readonly<Record<string, T>>, change: (entry: T) => unknown): object =>
    Object.fromEntries(Object.entries(map).map(([key, entry]) => [key, change(entry)]));
  return {
    ...rest,
    ...(name !== undefined && { name: new OutsideText(name) }),
    keys: mapped(keys, (text) => new OutsideText(text)),
    ...(inputs && {
      inputs: mapped(inputs, (slot) => (Array.isArray(slot) ? slot.map(marked) : marked(slot as Traits))),
    }),
  };
}

function renderers(
  parts: StepParts,
  secrets: OptionSecrets,
): Pick<WholeStepRun, 'render' | 'renderPieces' | 'renderFor'> {
  const settings = { secret: secrets.text };
  let prepared: object | undefined;
  const data = (): object =>
    (prepared ??= preparedData({ ...marked(namingData(parts.spec, parts)), ...parts.templateData() }));
  const dataFor = (value: ValueRef): object => {
    const { name: _, window: __, ...shared } = data() as Traits;
    return { ...shared, ...marked(valueData(value)) };
  };
  return {
    render: (template) => render(parts, template, data(), settings),
    renderPieces(template, payloads, value) {
      const read = payloads === 'text' ? asText(readerOf(parts)) : readerOf(parts);
      return renderTemplatePieces(template, value ? dataFor(value) : data(), read, {
        ...settings,
        isStrict: true,
      });
    },
    renderFor: (template, value) => render(parts, template, dataFor(value), settings),
  };
}

export async function runAsStep(type: Step, parts: StepParts): Promise<void> {
  const secrets = new OptionSecrets(parts.secrets);
  try {
    await runWith(secrets, type, parts);
  } catch (error) {
    throw secrets.concealed(error);
  }
}

async function runWith(secrets: OptionSecrets, type: Step, parts: StepParts): Promise<void> {
  const { add, pipeline, spec, files, notes, signal, snapshotId, resolve } = parts;
  const inputs = Object.entries(parts.inputs).map(
    ([name, values]) =>
      [
        name,
        values.map((value) => ({
          keys: {},
          ...value,
          time: timeOf(value),
          read: () => files.read(value.uri, signal),
        })),
      ] as const,
  );
  // Values keep the order of the calls, and one that was not awaited is not lost.
  let emitted = Promise.resolve();
  await type.run({
    pipeline,
    spec,
    files,
    notes,
    signal,
    snapshotId,
    resolve,
    window: parts.window,
    setAside: (id, reason) => parts.setAside(id, secrets.conceal(reason)),
    ...renderers(parts, secrets),
    conceal: secrets.conceal,
    task: spec.name,
    options: await secrets.fill(spec.options, type),
    inputs: Object.fromEntries(inputs),
    emit(content, { parent, ...traits } = {}) {
      emitted = emitted.then(async () => {
        const payloads = Array.isArray(content)
          ? (content as readonly Payload[])
          : [await store(parts, content as PayloadContent)];
        const added = Object.assign(checkedTraits(traits), parent && { parent });
        return add(payloads.map((payload) => Object.assign({}, payload, added)));
      });
      emitted.catch(() => {});
      return emitted;
    },
  });
  await emitted;
}

export function sourceRun(parts: SourceParts): WholeSourceRun {
  const { add, addAll, ...given } = parts;
  async function addEach(stored: () => Promise<readonly KeyedPayload[]>): Promise<void> {
    if (addAll) return addAll(stored);
    for (const { payload, key } of await stored()) await add(payload, key);
  }
  return {
    ...given,
    task: parts.spec.name,
    async publishAll(values) {
      await parts.room();
      await addEach(() =>
        Promise.all(
          values.map(async ({ content, key, ...traits }) => ({
            payload: described(await store(parts, content), traits),
            key,
          })),
        ),
      );
    },
    async publishGroup(wanted, stored) {
      const room = await parts.room(wanted);
      await addEach(async () =>
        (await stored(room)).map(({ payload: { uri, size, ...traits }, key }) => ({
          payload: described({ uri, size }, traits),
          key,
        })),
      );
    },
    async publish(content, { key, ...traits } = {}) {
      if (typeof content === 'object' && 'uri' in content) return add(described(content, traits), key);
      await parts.room();
      return add(described(await store(parts, content), traits), key);
    },
  };
}
