import { check, container, stack, web } from '../support/applications/world.ts';
import { suite } from '../support/suite.ts';
import { applicationModel, startOf } from './application-model.ts';
import { cover } from './harness/cover.ts';

const test = suite('application models', { timeoutMs: 300_000 });

const ANY = Number.POSITIVE_INFINITY;
const risky = web({}, { rollback: true });
const secretive = web({ env: [{ name: 'KEY', fromSecret: 'key' }] });
const pair = web({}, { containers: [container('main'), container('side')] });
const elsewhere = web({}, { scheduling: { type: 'NoDevices', selectors: {}, devices: [] } });

test('every transition of the application chart keeps the rules', () =>
  cover({
    ...applicationModel,
    starts: [
      startOf('faults', [web(), web()], { update: 1, fault: ANY, refusal: ANY, withdrawal: 1, reboot: 1 }),
      startOf('endings', [web()], { crash: 2, mishap: 2, fault: 1, command: 1, rumour: 1 }),
      startOf('commands', [web(), web()], { update: 1, command: 2, fault: 1 }),
      startOf('no restarts', [web({ restartPolicy: { name: 'no' } })], { mishap: 1, command: 1 }),
      startOf('a health check', [web({ healthCheck: check() })], {}),
      startOf('a trial', [risky, risky], { update: 1, crash: 2 }),
      startOf('secrets', [secretive], { secret: 2, crash: 1, refusal: 1 }),
      startOf('two containers', [pair], { crash: 1, mishap: 1, command: 1 }),
      startOf('wishes', [web()], { wish: 1, fault: 1 }),
      startOf('a stack', [stack(1), stack(2)], { update: 1 }),
      startOf('scheduled elsewhere', [elsewhere], { rumour: 1 }),
    ],
  }));

test.run();
