import type { AgentControl } from '../../actors/ports/agent.ts';
import type { OutputChoice } from '../../actors/ports/control.ts';
import type { FileUpload } from './arguments/input.ts';
import { metered, withProgress } from './terminal/progress.ts';

const SMALL_BYTES = 32 * 1024;
const FILES_A_CALL = 200;

type SmallFile = Parameters<AgentControl['pushAll']>[0]['files'][number];

/** Gives each value's id once it is stored. Small files share a call, which costs far more than they do. */
export async function* pushInOrder(
  agent: AgentControl,
  to: OutputChoice,
  uploads: readonly FileUpload[],
): AsyncGenerator<string> {
  const files: SmallFile[] = [];
  let stored = 0;
  const tally = (): string => `${stored} of ${uploads.length} stored, waiting: ${uploads[stored]?.name}`;
  async function* flush(): AsyncGenerator<string> {
    if (files.length === 0) return;
    const ids = agent.pushAll({ to, files: files.splice(0) })[Symbol.asyncIterator]();
    for (let next; !(next = await withProgress(tally, ids.next())).done; stored += 1) yield next.value;
  }
  for (const { contents, ...upload } of uploads) {
    if (contents !== undefined && (upload.size ?? Infinity) <= SMALL_BYTES) {
      const { name, keys, time, key } = upload;
      if (files.push({ contents: contents(), name, keys, time, key }) === FILES_A_CALL) yield* flush();
    } else {
      yield* flush();
      const { bytes, line } = metered(upload.bytes, upload.name ?? 'stdin', upload.size);
      yield await withProgress(line, agent.push({ ...upload, bytes, to }));
      stored += 1;
    }
  }
  yield* flush();
}
