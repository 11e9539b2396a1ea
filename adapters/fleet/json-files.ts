/** The files that one `troupe fleet` command writes and another reads. */
import { z } from 'zod';
import type { FleetExport } from '../../actors/ports/fleet-control.ts';
import { INVITATION_FORMAT, type Invitation } from '../../actors/ports/fleet-keys.ts';
import { AGENT_NAME, checkFleetName } from '../../machines/fleet/settings.ts';
import { Refused } from '../../machines/kit/errors.ts';

const text = z.string();

const invitation = z.object({
  format: z.int().max(INVITATION_FORMAT, 'is newer than this Troupe reads; upgrade Troupe'),
  fleet: text,
  device: text.regex(AGENT_NAME),
  labels: z.record(text, text).optional(),
  key: text.regex(/^[0-9a-f]{64}$/),
  urls: z.array(z.url()).min(1),
  jwt: text.min(1),
  tls: z.object({ ca: text.optional(), name: text.optional() }).optional(),
  secret: text.min(32),
});

const fleetExport = z.object({
  format: z.int(),
  fleet: text,
  revision: z.int().min(0),
  entries: z.array(
    z.object({
      key: text,
      kind: z.enum(['Application', 'Pipeline', 'TaskExecutor']),
      name: text,
      revision: z.int(),
      digest: text,
      file: text,
      stopped: z.boolean().optional(),
    }),
  ),
  files: z.record(text, text),
});

/** No message quotes the text, which holds secrets. */
function parsed<T>(schema: z.ZodType<T>, file: string, bytes: Uint8Array, writer: string): T {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw new Refused(
      `${file} is not the JSON, in UTF-8, that "${writer}" writes: it may have been cut short, or saved in another encoding`,
    );
  }
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Refused(
    `${file} is not a file of "${writer}": ${issue?.path.join('.').slice(0, 80)}: ${issue?.message}`,
  );
}

export function invitationIn(file: string, bytes: Uint8Array): Invitation {
  const found = parsed(invitation, file, bytes, 'troupe fleet enrol');
  checkFleetName(found.fleet);
  // NATS would refuse every message, in words that name no file.
  if (!Buffer.from(found.jwt.split('.')[1] ?? '', 'base64url').includes(`"name":"${found.device}"`))
    throw new Refused(
      `${file}: its "jwt" was not made for the device ${found.device}. Each name needs an enrolment of its own`,
    );
  return found;
}

export function exportIn(file: string, bytes: Uint8Array): FleetExport {
  return parsed(fleetExport, file, bytes, 'troupe fleet export');
}
