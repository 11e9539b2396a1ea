/** The launcher's program. It stores nothing, and ends with the agent, which its keepers take as they do the agent's end. */
import { type Keeper, startKeeper } from '../keeper.ts';
import type { LauncherReport, LauncherRequest } from './messages.ts';

const keepers = new Map<number, Keeper>();
const tell = (report: LauncherReport): void => void process.send?.(report);

async function serve(request: LauncherRequest): Promise<void> {
  const { number } = request;
  if (request.type === 'release') {
    await keepers.get(number)?.release();
    return tell({ number, type: 'running' });
  }
  const keeper = await startKeeper(request.launch).catch(() => undefined);
  if (keeper === undefined) return tell({ number, type: 'failed' });
  keepers.set(number, keeper);
  tell({ number, type: 'started', pid: keeper.pid });
  await keeper.ended;
  keepers.delete(number);
  tell({ number, type: 'ended' });
}

process.on('message', (request: LauncherRequest) => void serve(request));
for (const event of ['disconnect', 'error']) process.on(event, () => process.exit());
