/** The hub's answers to its enrolled devices. NATS vouches for a device's name, and all else that it says is doubted. */
import type { Device } from '../../../machines/applications/placement.ts';
import { placedAssignment, secretsFor } from '../../../machines/fleet/assignment.ts';
import type { DesiredState } from '../../../machines/fleet/records.ts';
import { reportIn } from '../../../machines/fleet/reports.ts';
import { fromBase64 } from '../../../machines/kit/base64.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import type { LineRequest } from '../../ports/fleet.ts';
import { heldReason } from '../desired/editor.ts';
import type { FilePiece, SignedAssignment } from '../devices/enrolled.ts';
import { storeReport } from '../devices/roster.ts';
import { sign } from '../signatures.ts';
import type { Enrolment } from './enrolments.ts';
import type { Hub } from './hub.ts';

const PIECE_LENGTH = 128 * 1024;
const LONGEST_REPORT = 256 * 1024;
/** The key that says which device a forwarded value came from. */
const DEVICE_KEY = 'fleet_device';

const deviceOf = ({ name, labels = {} }: Enrolment): Device => ({ name, labels });

function sealedFor(
  hub: Hub,
  state: DesiredState,
  enrolment: Enrolment,
): (SignedAssignment['secrets'][number] & { text: string })[] {
  return secretsFor(state, deviceOf(enrolment)).flatMap((name) => {
    const stored = hub.secrets.get(name);
    if (stored === undefined) return [];
    const text = hub.desired.keyring.cipher.seal(
      certain(hub.keys).secret,
      enrolment.sealingKey,
      name,
      fromBase64(stored.base64),
    );
    return { name, type: stored.type, text, file: hub.environment.sha256(text) };
  });
}

function assignmentFor(hub: Hub, enrolment: Enrolment, challenge: unknown): unknown {
  // Until it has labels, it would be told to remove what they select.
  const state = enrolment.labels && hub.desired.known;
  return sign<SignedAssignment>(certain(hub.keys).signer, 'assignment', {
    fleet: hub.desired.store.name,
    device: enrolment.name,
    challenge: String(challenge).slice(0, 100),
    serial: state?.serial ?? 0,
    assignment: state && placedAssignment(state, deviceOf(enrolment)),
    secrets: state
      ? sealedFor(hub, state, enrolment).map(({ name, type, file }) => ({ name, type, file }))
      : [],
  });
}

async function pieceFor(
  hub: Hub,
  enrolment: Enrolment,
  { name, offset }: LineRequest,
): Promise<FilePiece | null> {
  const state = hub.desired.known;
  if (state === undefined) return null;
  const entry = placedAssignment(state, deviceOf(enrolment)).entries.find(({ file }) => file === name);
  const text = entry
    ? await hub.desired.files.get(entry.file)
    : sealedFor(hub, state, enrolment).find(({ file }) => file === name)?.text;
  return text === undefined
    ? null
    : { text: text.slice(Number(offset), Number(offset) + PIECE_LENGTH), length: text.length };
}

async function takeReport(hub: Hub, { name, labels: held }: Enrolment, given: unknown): Promise<void> {
  const report = reportIn(given, name);
  if (JSON.stringify(report).length > LONGEST_REPORT) throw new Refused('a report has at most 256 KiB');
  if (held === undefined) {
    await hub.enrolments.amend(name, ({ labels = report.labels }) => ({ labels }));
    hub.line.nudge(name);
  }
  const { labels = {} } = hub.enrolments.get(name);
  const claimed = Object.entries(report.labels).filter(([label, text]) => labels[label] !== text);
  const command = `troupe fleet label ${hub.desired.store.name} ${name}`;
  const doubt = `it claims the label ${claimed[0]?.join('=')}, which counts only after "${command}"`;
  const errors = claimed.length > 0 ? [...report.errors, doubt] : report.errors;
  const record = { ...report, labels, errors, tasks: [], access: 'enrolled' as const };
  if (await storeReport(hub.desired.store, record, hub.environment.now()))
    hub.environment.report({
      type: 'fleet.twin',
      level: 'warn',
      message: `two agents report as ${name}: its file is used twice`,
    });
}

function takeParcel(
  hub: Hub,
  device: string,
  { to, bytes = new Uint8Array() }: LineRequest,
): Promise<unknown> {
  const [pipeline = '', task = '', output = ''] = String(to).split('/');
  const address: OutputAddress = { pipeline, task, output };
  return certain(hub.receive)(address, bytes, (parcel) => ({
    ...parcel,
    // So no device can move another's receipts, or pass its values off as another's.
    sender: hub.environment.sha256(`${device} ${parcel.sender}`).slice(0, 32),
    values: parcel.values.map((value) => ({ ...value, keys: { ...value.keys, [DEVICE_KEY]: device } })),
    isForDrop: true,
  }));
}

export async function answerDevice(hub: Hub, device: string, request: LineRequest): Promise<unknown> {
  const enrolment = hub.enrolments.get(device);
  if (hub.isHeld && (request.verb === 'assignment' || request.verb === 'file'))
    throw new Unavailable(heldReason(hub.desired.store.name));
  switch (request.verb) {
    case 'assignment':
      return assignmentFor(hub, enrolment, request.challenge);
    case 'file':
      return pieceFor(hub, enrolment, request);
    case 'report':
      return takeReport(hub, enrolment, request.report);
    case 'forward':
      return takeParcel(hub, device, request);
    default:
      throw new Refused('the hub does not know this request: it may be older than the device');
  }
}

/** Nudges only those devices for which something has changed, so a stage costs what its own devices do. */
export function announce(hub: Hub, secret?: string): void {
  const state = hub.desired.known;
  if (state === undefined) return;
  for (const enrolment of hub.enrolments.devices.values()) {
    const device = deviceOf(enrolment);
    const { revision, entries } = placedAssignment(state, device);
    const news = JSON.stringify([revision, entries.map((entry) => [entry.key, entry.revision])]);
    const usesSecret = secret !== undefined && secretsFor(state, device).includes(secret);
    const isStuck = hub.roster.device(device.name)?.refusesState;
    if (hub.announced.get(device.name) === news && !usesSecret && !isStuck) continue;
    hub.announced.set(device.name, news);
    hub.line.nudge(device.name);
  }
}
