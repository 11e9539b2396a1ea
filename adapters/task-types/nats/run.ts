import type { WholeSourceRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { requiredOption } from '../context.ts';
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
async function listen(subject: string, { links, publish, signal }: WholeSourceRun): Promise<void> {
  for await (const message of await links.subscribe(subject, signal)) {
    const id = await publish(message.bytes);
    message.respond(Buffer.from(JSON.stringify({ 'annotatedvalue-id': id })));
  }
  if (!signal.aborted) throw new Unavailable(`the subscription to ${subject} has ended`);
}
