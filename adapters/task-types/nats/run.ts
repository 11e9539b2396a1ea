import type { WholeSourceRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { fieldsInHeaders, traitsInFields } from '../../../machines/pipelines/values/labelling.ts';
import { requiredOption, warn } from '../context.ts';
import { follow } from './chain.ts';

const ONE_OUTPUT = /^troupe\.out\.([^*>]+)\.([^.*>]+)\.([^.*>]+)$/;

export const nats: BuiltInType = {
  kind: 'source',
  async run(context) {
    const subject = requiredOption(context, 'subject');
    const [, pipeline, task, output] = ONE_OUTPUT.exec(subject) ?? [];
    await (pipeline && task && output
      ? follow({ pipeline, task, output }, context)
      : listen(subject, context));
  },
};

/** Takes one message at a time; the subscription bounds those that wait. */
async function listen(subject: string, context: WholeSourceRun): Promise<void> {
  const { links, publish, signal } = context;
  let lastFault: string | undefined;
  for await (const message of await links.subscribe(subject, signal)) {
    const faults: string[] = [];
    const traits = traitsInFields(fieldsInHeaders(message.headers ?? []), (reason) => faults.push(reason));
    const [fault] = faults;
    const id = await publish(message.bytes, traits);
    if (fault !== undefined && fault !== lastFault)
      warn(context, 'source.header', `the value ${id} is stored without a header of its message: ${fault}`);
    lastFault = fault ?? lastFault;
    message.respond(Buffer.from(JSON.stringify({ 'annotatedvalue-id': id, warning: fault })));
  }
  if (!signal.aborted) throw new Unavailable(`the subscription to ${subject} has ended`);
}
