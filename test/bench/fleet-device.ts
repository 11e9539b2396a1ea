import { createHash } from 'node:crypto';
import { createActor } from 'xstate';
import { createEnrolledDevice } from '../../actors/fleet/devices/enrolled.ts';
import type { Invitation } from '../../actors/ports/fleet-keys.ts';
import { fleetCipher } from '../../adapters/fleet/cipher.ts';
import { fakeRecords } from '../../adapters/memory/records.ts';
import { joinHub } from '../../adapters/nats/hub/connections.ts';
import { defaultLinkSettings } from '../../adapters/nats/index.ts';
import { defaultFleetSettings } from '../../machines/fleet/settings.ts';
import { Turns } from '../../machines/kit/turns.ts';

/** The real connection, signatures, secrets and reports of a device whose applications run as soon as they are read. */
export function simulatedDevice(invitation: Invitation) {
  const report = () => {};
  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
  const environment = {
    agentName: invitation.device,
    bootId: '',
    now: Date.now,
    random: Math.random,
    sha256,
    report,
  };
  const { line, close } = joinHub(invitation, { deadlines: defaultLinkSettings, report });
  const keyring = { cipher: fleetCipher, seen: fakeRecords<any>() };
  const place = createEnrolledDevice(
    { invitation, line, keyring, environment, labels: {}, id: invitation.device },
    defaultFleetSettings,
  );
  const source = place.source!;
  const stopped = new AbortController();
  const turns = new Turns();
  /** By application, its image. */
  const images = new Map<string, string>();

  async function follow() {
    const { files, taken } = await source.fetch(stopped.signal);
    for (const file of files) {
      const { name, spec } = JSON.parse(Buffer.from('bytes' in file ? file.bytes : []).toString());
      images.set(name, spec.containers[0].image);
    }
    taken?.();
  }
  const stir = () => void turns.next(follow).catch(() => stopped.signal.aborted || setTimeout(stir, 1000));
  source.watch?.(stir);
  const polling = setInterval(stir, source.pollMs);

  const statusOf = ([name, image]) => ({
    name,
    state: 'running' as const,
    version: sha256(image).slice(0, 12),
    restarts: 0,
    reason: '',
  });
  const controls = {
    applications: {
      status: () => [...images].map(statusOf),
      isUnseen: () => false,
      settled: async () => {},
      why: async () => [],
    },
    pipelines: { reports: async () => [] },
    desired: {
      errors: () => [],
      declared: () => [...images.keys()].map((name) => ({ kind: 'Application' as const, name })),
    },
  };
  const actors = Object.values(place.branches(controls, stopped.signal)).map(({ logic, input }) =>
    createActor(logic, { input }).start(),
  );
  return {
    images,
    async stop() {
      stopped.abort();
      clearInterval(polling);
      for (const actor of actors) actor.stop();
      await close();
    },
  };
}
