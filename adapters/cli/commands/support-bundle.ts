import { open, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { fromBase64 } from '../../../machines/kit/base64.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Cli } from '../context.ts';
import { note, print } from '../terminal/output.ts';

/** An agent that says nothing for this long is taken for frozen. */
const ANSWER_MS = 10_000;

export function addSupportBundleCommand({ command, agent, tools, stateFolder }: Cli): void {
  async function* contents(): AsyncGenerator<Uint8Array> {
    const deadline = AbortSignal.timeout(ANSWER_MS);
    try {
      await agent().status({}, deadline);
    } catch (error) {
      if (!deadline.aborted && !(error instanceof Unavailable)) throw error;
      const cause = deadline.aborted ? 'the agent does not answer' : 'no agent could be reached';
      const fromFolder = await tools.bundleOfFolder(stateFolder(), cause);
      note(`The bundle has what was last recorded, and no logs: ${cause}.`);
      yield* fromFolder;
      return;
    }
    for await (const { base64 } of agent().supportBundle({})) yield fromBase64(base64);
  }

  command('support-bundle', 'save what is needed to find a fault, without secrets; needs no agent', [
    'troupe support-bundle',
    'troupe support-bundle support.tar.gz',
  ])
    .argument('[file]', 'a new file (default: troupe-support-TIME.tar.gz)')
    .action(async (given: string | undefined) => {
      const path = given ?? `troupe-support-${new Date().toISOString().replace(/[-:]|\.\d+/g, '')}.tar.gz`;
      const file = await open(path, 'wx', 0o600).catch((cause: unknown) => {
        throw new Refused(`cannot write ${path}: ${messageOf(cause)}`, { cause });
      });
      await pipeline(contents(), file.createWriteStream()).catch(async (error: unknown) => {
        await rm(path, { force: true });
        throw error;
      });
      await print(path);
      note(
        '"troupe inspect FILE" opens it. It holds names, command lines and logs, so read it before you send it.',
      );
    });
}
