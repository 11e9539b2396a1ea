import { POLICIES } from '../../../machines/pipelines/policies/index.ts';
import type { InputSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import { hint, quote } from '../../shared/suggest.ts';
import { stated } from '../fields.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import { readExecutor } from './executor.ts';
import { readGrouping } from './grouping.ts';
import type { WrittenInput, WrittenTask } from './schema.ts';
import { asTemplatesSeeIt } from './written.ts';

const LENGTHS = ['requiredSequenceLength', 'minSequenceLength', 'maxSequenceLength'] as const;

export function readTask(written: WrittenTask, path: Path, report: Report): TaskSpec {
  const { name, type, inputs, outputs, snapshotPolicy = 'AllNew' } = written;
  const ports = written.service?.ports ?? [];
  const launchPolicy = written.launchPolicy ?? (inputs.length > 0 ? 'Auto' : 'Custom');
  if (!type && !written.executor) report.error(path, 'needs "type" or "executor"');
  if (inputs.length + outputs.length === 0) report.error(path, 'needs "inputs" or "outputs"');
  if (inputs.length === 0 && launchPolicy !== 'Custom' && written.executor) {
    report.warn([...path, 'launchPolicy'], `a task without inputs never starts under ${launchPolicy}`);
  }
  report.unique([...path, 'inputs'], inputs, 'name');
  report.unique([...path, 'outputs'], outputs, 'name');
  report.unique([...path, 'service', 'ports'], ports, 'name');
  report.unique(
    [...path, 'service', 'ports'],
    ports.map(({ port }) => ({ port: String(port) })),
    'port',
  );
  checkMerges(inputs, [...path, 'inputs'], report);

  const task: TaskSpec = {
    name,
    type,
    executor: written.executor && readExecutor(written.executor, [...path, 'executor'], report),
    inputs: inputs.map((input, index) =>
      readInput(input, snapshotPolicy, [...path, 'inputs', index], report),
    ),
    outputs: outputs.map(({ typeRef = '', ready = 'Succeeded', options = {}, ...output }) => ({
      ...output,
      typeRef,
      ready,
      options,
    })),
    snapshotPolicy,
    grouping: readGrouping(written, path, report),
    launchPolicy,
    servicePorts: ports.map(({ name, port, localPort }) => ({ name, port, localPort: localPort || port })),
    routes: [],
    options: { ...written.options, ...outputs[0]?.options },
    concurrency: written.concurrency ?? 1,
    retries: written.retries,
    timeoutMs: written.timeout || undefined,
    warm: written.warm,
    cache: written.cache,
    ...stated({ uses: written.uses }),
    written: asTemplatesSeeIt(written),
  };
  return task;
}

function readInput(written: WrittenInput, policy: string, path: Path, report: Report): InputSpec {
  const { name, typeRef = '', mergeInto, keep, requiredSequenceLength: required, slide = 1 } = written;
  const min = Math.max(1, required ?? written.minSequenceLength ?? 1);
  const max = Math.max(min, required ?? written.maxSequenceLength ?? min);
  const maxField = (['requiredSequenceLength', 'maxSequenceLength'] as const).find(
    (key) => written[key] === max,
  );
  const lengthPath = [...path, maxField ?? 'minSequenceLength'];
  const input = { name, typeRef, min, max, slide, mergeInto, keep };
  for (const key of LENGTHS) {
    if (written[key] === undefined) continue;
    if (keep) report.error([...path, key], 'does not go with "keep: latest", which holds one value');
    else if (written[key] !== (key === 'maxSequenceLength' ? max : min)) {
      const cause =
        required !== undefined && key !== 'requiredSequenceLength'
          ? '"requiredSequenceLength" overrides it'
          : 'no snapshot has fewer values';
      report.warn([...path, key], `is read as ${key === 'maxSequenceLength' ? max : min}, since ${cause}`);
    }
  }
  if (written.slide !== undefined && policy !== 'SlidingWindow')
    report.warn([...path, 'slide'], 'has no effect without "snapshotPolicy: SlidingWindow"');
  const flaw = POLICIES.get(policy)?.flawOf?.(input);
  if (flaw) report.error(lengthPath, `${flaw} under ${policy}`);
  if (slide < 1 || slide > min) {
    report.error([...path, 'slide'], `must be from 1 to the input's minimum length (${min})`);
  }
  return input;
}

function checkMerges(inputs: readonly WrittenInput[], path: Path, report: Report): void {
  const byName = new Map(inputs.map((input) => [input.name, input]));
  inputs.forEach(({ name, typeRef, mergeInto, keep }, index) => {
    if (mergeInto === undefined || report.full) return;
    const at = [...path, index, 'mergeInto'];
    const target = byName.get(mergeInto);
    if (!target) {
      const others = [...byName.keys()].filter((other) => other !== name);
      report.error(at, `this task has no input ${quote(mergeInto)}${hint(mergeInto, others)}`);
    } else if (mergeInto === name) {
      report.error(at, 'an input cannot merge into itself');
    } else if (target.mergeInto !== undefined) {
      report.error(at, `${quote(mergeInto)} merges into another input itself`);
    } else if (keep) {
      report.error(at, `does not go with "keep"; write that on ${quote(mergeInto)}`);
    } else if (typeRef && target.typeRef && target.typeRef !== typeRef) {
      report.error(
        at,
        `${quote(mergeInto)} has type ${quote(target.typeRef)}, and this input ${quote(typeRef)}`,
      );
    }
  });
}
