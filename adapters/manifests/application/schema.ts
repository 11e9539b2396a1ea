import { z } from 'zod';
import { flawOfCron, flawOfTimezone } from '../../shared/cron.ts';
import * as field from '../fields.ts';
import { absolutePath, parsed, text, textMap, texts, word, words } from '../fields.ts';
import { BAD_IMAGE, isImageName } from '../image.ts';
import { BAD_PORT, parsePorts } from './ports.ts';
import { rolloutSchema } from './rollout.ts';

const name = field.name(
  /^[A-Za-z0-9][\w.-]*$/,
  'must start with a letter or digit, and hold only ASCII letters, digits, ".", "_" and "-"',
);
const command = z.union([text, texts]);
const count = z.int().min(0);

const CONDITIONS = ['started', 'healthy', 'completed'] as const;

const checked = (flawOf: (text: string) => string | undefined): z.ZodString =>
  word.check(({ value, issues }) => {
    const message = flawOf(value);
    if (message) issues.push({ code: 'custom', message, input: value, continue: true });
  });

export const scheduleSchema = z.union([
  checked(flawOfCron),
  z.object({ cron: checked(flawOfCron), timezone: checked(flawOfTimezone).optional() }),
]);

export const schedulingSchema = z.object({
  type: word.optional(),
  selectors: textMap.default({}),
  devices: words.default([]),
});

const cpus = parsed(
  (amount) => (Number(amount) >= 0.01 && Number(amount) <= 1024 ? Number(amount) : undefined),
  'must be a number of cores from 0.01, such as 0.5',
);

const ulimit = parsed((limits) => {
  const [, soft, hard = soft] = /^(-1|\d{1,15})(?::(-1|\d{1,15}))?$/.exec(limits.trim()) ?? [];
  const rank = (limit?: string): number => (limit === '-1' ? Infinity : Number(limit));
  return rank(soft) <= rank(hard) ? { soft: Number(soft), hard: Number(hard) } : undefined;
}, 'must be one number or soft:hard, with soft at most hard');

/** Docker's API counts a mode in decimal; people write it in octal, with a zero in front. */
const fileMode = parsed((mode) => {
  const value = /^0o?[0-7]+$/.test(mode) ? parseInt(mode.replace('o', ''), 8) : Number(mode);
  return /^(0o)?\d+$/.test(mode) && value <= 0o7777 ? value : undefined;
}, 'must be a file mode such as 01777');

const mount = z.object({
  type: z.enum(['volume', 'bind', 'tmpfs']).default('volume'),
  source: word.optional(),
  target: absolutePath,
  readOnly: z.boolean().default(false),
  bindOptions: z
    .object({
      propagation: z.enum(['private', 'rprivate', 'shared', 'rshared', 'slave', 'rslave']).optional(),
    })
    .optional(),
  tmpfsOptions: z.object({ sizeBytes: field.size.optional(), mode: fileMode.optional() }).optional(),
  volumeOptions: z
    .object({
      noCopy: z.boolean().optional(),
      labels: textMap.optional(),
      driverConfig: z.object({ name: word.optional(), options: textMap.optional() }).optional(),
    })
    .optional(),
});

const healthCheck = z.object({
  command: command.optional(),
  http: z.union([word, z.object({ port: field.port, path: word.default('/') })]).optional(),
  tcp: z.union([field.port, z.object({ port: field.port })]).optional(),
  interval: field.positiveWait.default(10_000),
  retries: z.int().min(1).default(3),
  startPeriod: field.wait.default(0),
  timeout: field.positiveWait.optional(),
  disable: z.boolean().default(false),
});

const workload = z.object({
  name,
  command: command.optional(),
  args: texts.default([]),
  env: z
    .array(
      z.object({
        name: field.variableName,
        value: text.nullable().optional(),
        fromSecret: field.secretName.optional(),
      }),
    )
    .default([]),
  envFile: z.union([word, words]).optional(),
  dependsOn: z.union([z.record(z.string(), z.enum(CONDITIONS)), words]).optional(),
  job: z.boolean().default(false),
  schedule: scheduleSchema.optional(),
  restartPolicy: z
    .object({
      name: z.enum(['always', 'unless-stopped', 'on-failure', 'no']).optional(),
      maximumRetryCount: count.optional(),
    })
    .optional(),
  healthCheck: healthCheck.optional(),
  stopGracePeriod: field.wait.default(10_000),
});

const container = z.object({
  name,
  image: word.refine(isImageName, BAD_IMAGE),
  ...workload.omit({ name: true }).shape,
  entrypoint: command.optional(),
  secrets: z.array(z.object({ name: field.secretName, filepath: absolutePath })).default([]),
  files: z
    .array(z.object({ filepath: absolutePath, contents: z.string().optional(), from: word.optional() }))
    .default([]),
  ports: z.array(parsed(parsePorts, BAD_PORT)).default([]),
  volumes: z.array(field.volume).default([]),
  volumeDriver: word.optional(),
  mount: z.array(mount).default([]),
  networkMode: z.enum(['bridge', 'host', 'isolated']).default('bridge'),
  networks: z.array(name).default([]),
  extraHosts: z
    .array(word.regex(/^[\w.-]+:([\d.]+|[\da-f:]+|host-gateway)$/i, 'must read host:address'))
    .optional(),
  hostname: word.optional(),
  labels: textMap.optional(),
  cpus: cpus.optional(),
  stopSignal: word.regex(/^(SIG)?[A-Z][A-Z\d+-]*$|^\d+$/, 'must be a signal such as SIGINT').optional(),
  readOnly: z.boolean().optional(),
  init: z.boolean().optional(),
  privileged: z.boolean().optional(),
  capAdd: words.optional(),
  capDrop: words.optional(),
  securityOpt: words.optional(),
  sysctl: textMap.optional(),
  ulimit: z.record(z.string(), ulimit).default({}),
  devices: z.array(z.object({ hostPath: absolutePath, containerPath: absolutePath.optional() })).default([]),
  gpus: z.enum(['all']).optional(),
  user: word.optional(),
  workDir: absolutePath.optional(),
  memoryHardLimit: count
    .max(2 ** 30, 'counts MiB, not bytes')
    .refine((mebibytes) => mebibytes === 0 || mebibytes >= 6, 'counts MiB, and must be at least 6')
    .default(0),
  shmSize: field.size.optional(),
  forcePull: z.boolean().default(false),
  imagePullTimeout: field.wait.optional(),
  auth: field.login.optional(),
  logging: z
    .object({ driver: word.optional(), type: word.optional(), config: textMap.optional() })
    .optional(),
});

const ignored = z.unknown().optional();

export const applicationSchema = z.object({
  name,
  description: z.string().default(''),
  type: z.enum(['container', 'systemd']).default('container'),
  scheduling: schedulingSchema.optional(),
  rollout: rolloutSchema.optional(),
  spec: z.object({
    containers: z.array(container).default([]),
    execs: z.array(workload).default([]),
    rollback: z.boolean().default(false),
  }),
  // What the Synpse API adds to an application.
  id: word.optional(),
  projectId: word.optional(),
  namespaceId: word.optional(),
  configVersion: word.optional(),
  version: ignored,
  createdAt: ignored,
  updatedAt: ignored,
  deploymentStatus: ignored,
  $schema: ignored,
});

export type WrittenApplication = z.output<typeof applicationSchema>;
export type WrittenWorkload = z.output<typeof workload>;
export type WrittenContainer = z.output<typeof container>;
export type WrittenMount = z.output<typeof mount>;
export type WrittenHealthCheck = z.output<typeof healthCheck>;
