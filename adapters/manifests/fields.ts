import { z } from 'zod';
import { SECRET_NAME, SECRET_NAME_RULE } from '../../machines/desired/identity.ts';
import { canonicalJson } from '../../machines/kit/sorting.ts';
import { parseDuration, parseSize } from '../shared/units.ts';

/** The longest wait that a timer of Node can hold. */
const LONGEST_WAIT_MS = 24 * 86_400_000;

/** Text that `parse` turns into a value, or refuses by giving `undefined`. */
export function parsed<T>(parse: (text: string) => T | undefined, message: string): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    const value = parse(text);
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message });
    return z.NEVER;
  });
}

/** Any text that a process can be given. */
export const text = z.string().refine((value) => !value.includes('\0'), 'must not hold a NUL character');
/** A setting, for which spaces around it mean nothing. */
export const word = text.trim().min(1);
export const texts = z.array(text);
export const words = z.array(word);
export const textMap = z.record(z.string(), text);
export const port = z.int().min(1).max(65535);
export const absolutePath = text.regex(/^\//, 'must be an absolute path');
export const variableName = word.regex(/^[^=]*$/, 'must not hold "="; give the value under "value"');
export const size = parsed(parseSize, 'must be a size such as 500MB or 10GiB');
export const duration = parsed(parseDuration, 'must be a duration with its unit, such as 90s, 1m30s or 7d');
export const wait = duration.refine((ms) => ms <= LONGEST_WAIT_MS, 'must be at most 24d');
export const positiveWait = wait.refine((ms) => ms > 0, 'must be longer than zero');

export const image = word.regex(/^\S*$/, 'must not hold spaces');

export function name(pattern: RegExp, rule: string, longest = 128): z.ZodString {
  return z.string().trim().max(longest, `must be at most ${longest} characters long`).regex(pattern, rule);
}

export const secretName = name(SECRET_NAME, SECRET_NAME_RULE, 253);

export const volume = word
  .regex(/^[^:]+:\/[^:]*(:[a-zA-Z,]+)?$/, {
    error: 'must read source:/target or source:/target:ro',
    abort: true,
  })
  .regex(
    /^(\/|\.\.?[/:]|[A-Za-z0-9][\w.-]*:)/,
    "its source must be an absolute path, a path that starts with ./, or a volume's name",
  );

/** For a registry. */
export const login = z.object({
  username: word.optional(),
  password: text.optional(),
  fromSecret: secretName.optional(),
  serverAddress: word.optional(),
  email: word.optional(),
});

const isEmpty = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && Object.keys(value).length === 0;

/** Without the fields that say nothing, so that writing a default is the same as leaving it out. */
export function stated<T extends object>(fields: T): Partial<T> {
  const entries = Object.entries(fields);
  const said = entries.filter(([, value]) => value && !isEmpty(value));
  return Object.fromEntries(said) as Partial<T>;
}

/** As it comes back from JSON, with every map's keys sorted: equal values then have equal text. */
export function canonical<T>(value: T): T {
  return JSON.parse(canonicalJson(value)) as T;
}
