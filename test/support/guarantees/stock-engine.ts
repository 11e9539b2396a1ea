import { readFileSync, writeFileSync } from 'node:fs';
import { docker, engine } from '../rig.ts';
import { rigPath } from '../rig-sandbox.ts';
import { until } from '../wait.ts';

/** Restarts the engine so that it stops its containers. */
export async function restartStockEngine(): Promise<void> {
  // A stock engine has no live-restore. The rig's has it again at its next start.
  const config = rigPath('dockerd.json');
  writeFileSync(
    config,
    JSON.stringify({ ...JSON.parse(readFileSync(config, 'utf8')), 'live-restore': false }),
  );
  process.kill(engine.pid!, 'SIGHUP');
  await until(async () => (await docker('info', '--format', '{{.LiveRestoreEnabled}}')) === 'false');
  await engine.stop();
  await engine.start();
}
