import * as assert from 'uvu/assert';
import { judgeEngine } from '../../../adapters/cli/doctor/engine.ts';
import {
  judgeCgroups,
  judgeClock,
  judgeFileSystem,
  judgeNode,
  judgeSystem,
} from '../../../adapters/cli/doctor/host.ts';
import { suite } from '../../support/suite.ts';

const test = suite('what doctor makes of a machine');

const results = (...verdicts) => verdicts.map(([result]) => result).join(' ');

test('versions of Node, systems and clocks', () => {
  assert.is(
    results(...['18.20.0', '20.20.2', '22.1.0', '23.0.0', '24.9.0'].map(judgeNode)),
    'fail warn ok warn ok',
  );
  assert.is(results(...['linux', 'darwin', 'win32'].map(judgeSystem)), 'ok warn fail');
  assert.is(results(judgeClock(0), judgeClock(Date.UTC(2027, 0))), 'warn ok');
});

test('file systems, by the numbers in statfs(2)', () => {
  const [ext4, btrfs, nfs, cifs, overlay, fat] = [0xef53, 0x9123683e, 0x6969, 0xff534d42, 0x794c7630, 0x4d44];
  // A 32-bit machine gives a number with a sign.
  const types = [ext4, btrfs, nfs, cifs, cifs | 0, overlay, fat];
  assert.is(results(...types.map(judgeFileSystem)), 'ok ok warn warn warn warn fail');
});

test('the memory controller, under either version of cgroups', () => {
  const legacy = (enabled) =>
    `#subsys_name\thierarchy\tnum_cgroups\tenabled\nmemory\t0\t91\t${enabled}\npids\t0\t91\t1\n`;
  const verdicts = [
    judgeCgroups('cpuset cpu io memory pids\n', ''),
    judgeCgroups('cpuset cpu io pids\n', legacy(0)),
    judgeCgroups('', legacy(1)),
    judgeCgroups('', legacy(0)),
  ];
  assert.is(results(...verdicts), 'ok warn ok warn');
});

test('an engine whose bridge is not on this machine', async () => {
  const withBridge = (host) =>
    judgeEngine({
      docker: async () => ({ list: async () => [], agentHost: async () => host, close() {} }),
    } as any);
  assert.is(results(await withBridge('127.0.0.1')), 'ok');
  // Nothing is sent there: it is only an address on which nobody can listen.
  assert.match((await withBridge('192.0.2.1')).join(), /^warn.*EADDRNOTAVAIL.*rootless.*gRPC executors/);
});

test.run();
