/** Compares what Troupe reads with what `docker-compose config` prints. That needs no engine. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { findProgram } from '../rig-programs.ts';
import { type Call, HOME, loadFolder, said } from './projects.ts';

/** Fails unless both read the same or both refuse, and says which. */
export function compareWithCompose(folder: string, call: Call = {}): 'read' | 'refused' {
  const options = {
    '-f': call.named,
    '-p': call.name,
    '--profile': call.profiles,
    '--env-file': call.envFiles,
  };
  const args = Object.entries(options).flatMap(([flag, values]) =>
    [values ?? []].flat().flatMap((value) => [flag, value]),
  );
  const { status, stdout, stderr, error } = spawnSync(
    findProgram('docker-compose-5') ?? 'docker-compose-5',
    [...args, 'config', '--format', 'json'],
    {
      cwd: folder,
      env: { HOME, DOCKER_HOST: `unix://${join(folder, 'none.sock')}`, ...call.variables },
      encoding: 'utf8',
      timeout: 20_000,
    },
  );
  if (error) throw error;
  const ours = loadFolder(folder, call);
  if (status !== 0) {
    assert.ok(!ours.project, `Only Compose refuses it: ${stderr.trim().split('\n').at(-1)}`);
    return 'refused';
  }
  assert.ok(
    ours.project,
    `Only Troupe refuses it: ${said(ours)
      .filter((line) => line.startsWith('error'))
      .join('\n')}`,
  );
  const theirs = inModelUnits(JSON.parse(stdout.replaceAll('$$', '$')));
  assert.deepEqual(comparable(ours.project), comparable(theirs));
  return 'read';
}

/** Changes every value, from the leaves up, knowing its path. `undefined` removes it. */
function rewrite(value: any, change: (value: any, path: string) => unknown, path = ''): any {
  if (Array.isArray(value))
    return change(
      value.map((item) => rewrite(item, change, `${path}/#`)),
      path,
    );
  if (typeof value !== 'object' || value === null) return change(value, path);
  const entries = Object.entries(value).map(([key, field]) => [
    key,
    rewrite(field, change, `${path}/${key}`),
  ]);
  return change(Object.fromEntries(entries.filter(([, field]) => field !== undefined)), path);
}

const DURATIONS =
  /\/(stop_grace_period|healthcheck\/(interval|timeout|start_\w+)|deploy\/\w+\/(delay|window|monitor))$/;
const SIZES = /\/(mem_\w+|memswap_limit|shm_size|(limits|reservations)\/memory|tmpfs\/size)$/;
const NANOSECONDS: Record<string, number> = { h: 3.6e12, m: 6e10, s: 1e9, ms: 1e6, µs: 1e3, ns: 1 };

function inModelUnits(printed: unknown): unknown {
  return rewrite(printed, (value, path) => {
    if (path.startsWith('/x-')) return undefined;
    if (DURATIONS.test(path)) {
      const parts = [...value.matchAll(/([\d.]+)(\D+)/g)].map(([, amount, unit]) =>
        Math.round(amount * NANOSECONDS[unit]!),
      );
      return Math.ceil(parts.reduce((sum, part) => sum + part) / 1e6);
    }
    if (SIZES.test(path)) return Number(value);
    if (/\/(secrets|configs)\/#\/mode$/.test(path)) return Number.parseInt(value, 8);
    if (/\/(command|entrypoint)$/.test(path)) return value ?? undefined;
    if (path.endsWith('/volumes/#') && (value.type === 'bind' || value.bind))
      return { ...value, bind: { create_host_path: true, ...value.bind } };
    if (/\/ulimits\/\w+$/.test(path) && typeof value === 'object')
      return Object.keys(value).length === 0 ? 0 : { soft: 0, hard: 0, ...value };
    return value;
  });
}

/** Without what only one of the two prints. */
function comparable(project: unknown): unknown {
  return rewrite(project, (value, path) => {
    if (/^(\/services\/[^/]+)?\/x-[^/]*$|^\/models$/.test(path)) return undefined;
    if (/^\/(secrets|configs)\/[^/]+$/.test(path) && value.environment)
      return { ...value, content: undefined };
    // Compose spells a range out in the order of the alphabet.
    if (path.endsWith('/ports')) return value.toSorted((one: any, other: any) => one.target - other.target);
    const empty =
      typeof value === 'object' && value !== null && !Array.isArray(value) && Object.keys(value).length === 0;
    return empty && !/\/networks\/[^/]+$/.test(path) ? undefined : value;
  });
}
