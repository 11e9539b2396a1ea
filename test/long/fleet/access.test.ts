import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { nkeys } from 'nats';
import * as assert from 'uvu/assert';
import { namedServer } from '../../../adapters/nats/index.ts';
import { troupe } from '../../support/agent.ts';
import { fileDrop, finalResults, IN, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { freePorts } from '../../support/rig-nats.ts';
import { runProgram } from '../../support/rig-programs.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { applyToFleet, FLEET, startMember } from '../../support/fleet/fleet.ts';

const test = suite("reaching a fleet's NATS", { needs: ['nats', 'openssl'] });

const status = (url: string, flags: string[] = [], env = {}) =>
  troupe(['status', '--fleet', FLEET, '--nats', url, ...flags], { env });

/** The token in which `issuer` vouches for `subject`, as NATS's operator mode has it. */
function jwt(issuer: any, subject: any, claims: object): string {
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');
  const [iss, sub] = [issuer.getPublicKey(), subject.getPublicKey()];
  const jti = createHash('sha256').update(sub).digest('hex');
  const body = { jti, iat: Math.floor(Date.now() / 1000), iss, sub, nats: { ...claims, version: 2 } };
  const signed = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(body)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString('base64url')}`;
}

test('an agent works over TLS with a certificate, a password and only the documented rights', async (context) => {
  const folder = tempDir(context);
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
  await runProgram('openssl', [...request.split(' '), '-out', cert, '-keyout', key]);
  const buckets = ['desired', 'devices', 'leases'].map((kind) => `$KV.troupe_${kind}_${FLEET}.>`);
  const permissions = {
    publish: ['troupe.>', '$JS.API.>', ...buckets, `$O.troupe_payloads_${FLEET}.>`],
    subscribe: ['troupe.>', '_INBOX.>'],
  };
  const nats = await startNats(context, {
    config: `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${cert}", verify: true }
      authorization ${JSON.stringify({ users: [{ user: 'till', password: 'open-sesame', permissions }] })}`,
  });
  const flags = ['--nats-ca', cert, '--nats-cert', cert, '--nats-key', key, '--nats-user', 'till'];
  const [unused] = await freePorts(1);
  const agent = await startMember(context, `127.0.0.1:${unused}`, 'a', {
    args: ['--nats', nats.url, ...flags],
    env: { TROUPE_NATS_PASSWORD: 'open-sesame' },
  });
  await applyToFleet(agent, pipeline('copy', [fileDrop(), shell('copy', 'drop', `cat ${IN} > ${OUT}`)]));
  const body = 'large '.repeat(1000);
  await agent.drop('copy/drop', body);
  assert.equal(await finalResults(agent, 'copy/copy/out'), [body]);

  const [right, wrong, untrusted] = await Promise.all([
    status(nats.url, flags, { TROUPE_NATS_PASSWORD: 'open-sesame' }),
    status(nats.url, [...flags, '--nats-password', 'open-barley']),
    status(nats.url),
  ]);
  assert.match(right.stdout, /1 of 1 devices online/);
  assert.equal([wrong.code, untrusted.code], [1, 1]);
  assert.match(wrong.stderr, /did not accept the credentials/);
  assert.match(untrusted.stderr, /self.signed/);
  assert.not.match(agent.log() + wrong.stderr, /open-(sesame|barley)/);
});

test('a credentials file and a token let a command in', async (context) => {
  const [operator, system, account, user] = ['Operator', 'Account', 'Account', 'User'].map((kind) =>
    nkeys[`create${kind}`](),
  );
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const limits = { ...unlimited, conn: -1, wildcards: true };
  const storage = { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
  const block = (title: string, text: string) =>
    `-----BEGIN ${title}-----\n${text}\n------END ${title}------\n\n`;
  const folder = tempDir(context, {
    'user.creds':
      block('NATS USER JWT', jwt(account, user, { type: 'user', ...unlimited })) +
      block('USER NKEY SEED', Buffer.from(user.getSeed()).toString()),
  });
  const [withOperator, withToken] = await Promise.all([
    startNats(context, {
      config: `operator: "${jwt(operator, operator, { type: 'operator' })}"
        system_account: "${system.getPublicKey()}"
        resolver: MEMORY
        resolver_preload {
          ${system.getPublicKey()}: "${jwt(operator, system, { type: 'account', limits })}"
          ${account.getPublicKey()}: "${jwt(operator, account, { type: 'account', limits: { ...limits, ...storage } })}"
        }`,
    }),
    startNats(context, { args: ['--auth', 'shibboleth'] }),
  ]);
  const [byFile, withoutFile, byToken] = await Promise.all([
    status(withOperator.url, ['--nats-creds', join(folder, 'user.creds')]),
    status(withOperator.url),
    status(withToken.url, [], { TROUPE_NATS_TOKEN: 'shibboleth' }),
  ]);
  for (const { stdout, stderr } of [byFile, byToken])
    assert.match(stdout + stderr, 'Fleet shops, revision 0');
  assert.match(withoutFile.stderr, /did not accept the credentials/);
});

test('replicas need a cluster, and flags that do not fit together are refused', async (context) => {
  const { url: nats } = await startNats(context);
  const input = JSON.stringify(pipeline('lonely', [fileDrop()]));
  const applied = await troupe(['apply', '-', '--fleet', FLEET, '--nats', nats, '--replicas', '3'], {
    input,
  });
  assert.equal([applied.code, /replicas > 1 not supported/.test(applied.stderr)], [1, true]);

  assert.throws(() => namedServer({ replicas: 3 }), /need --nats/);
  assert.throws(() => namedServer({ nats, replicas: 6 }), /at most 5/);
  assert.throws(() => namedServer({ nats, natsUser: 'a' }), /go together/);
  assert.throws(() => namedServer({ nats, natsKey: 'a' }), /go together/);
  assert.throws(() => namedServer({ nats, natsToken: 'a', natsCreds: 'b' }), /only one of/);
});

test.run();
