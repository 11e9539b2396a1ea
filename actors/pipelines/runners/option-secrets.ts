/** The secrets that one run of a task type uses. Their values stay here, and no chart sees them. */
import { messageOf, Postponed, Refused } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import { tracesOf } from '../../../machines/kit/secret-encodings.ts';
import { SECRET_NAME } from '../../../machines/desired/identity.ts';
import { secretsNamedIn, withSecrets } from '../../../machines/template/secrets.ts';
import type { Secrets } from '../../ports/state.ts';
import type { BuiltInType } from '../../ports/task-types.ts';

/** Nothing tells a pipeline that a secret has been set. */
export const SECRET_LOOK_MS = 1000;

type Options = Readonly<Record<string, string>>;

export class OptionSecrets {
  readonly #secrets: Secrets;
  readonly #used = new Map<string, string>();

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  get isUsed(): boolean {
    return this.#used.size > 0;
  }

  readonly text = async (name: string): Promise<string> => {
    if (!SECRET_NAME.test(name)) throw new Refused(`${JSON.stringify(name)} is not a secret's name`);
    const text = this.#used.get(name) ?? (await this.#read(name));
    if (text === undefined) {
      const reason = `the secret "${name}" is missing; set it with "troupe secret set ${name}"`;
      throw new Postponed(reason, SECRET_LOOK_MS);
    }
    this.#used.set(name, text);
    return text;
  };

  /** Templates stay as they are written. Another option gets the check here that validation had to skip. */
  async fill(options: Options, { options: defined = {} }: BuiltInType): Promise<Options> {
    const filled = { ...options };
    for (const [option, written] of Object.entries(options)) {
      const { isTemplate, check } = own(defined, option) ?? {};
      const names = isTemplate ? [] : secretsNamedIn(written);
      if (names.length === 0) continue;
      for (const name of names) await this.text(name);
      const value = withSecrets(written, (name) => this.#used.get(name) ?? '');
      const fault = check?.(value);
      // No value is at fault, so none is set aside.
      if (fault !== undefined)
        throw new Postponed(`the option "${option}", with its secret: ${fault}`, SECRET_LOOK_MS);
      filled[option] = value;
    }
    return filled;
  }

  async haveChanged(): Promise<boolean> {
    for (const [name, text] of this.#used) if ((await this.#read(name)) !== text) return true;
    return false;
  }

  readonly conceal = (text: string): string =>
    [...this.#used.values()]
      .flatMap(tracesOf)
      .sort((a, b) => b.length - a.length)
      .reduce((rest, trace) => rest.replaceAll(trace, '***'), text);

  /** An error of the same kind. Its cause and stack may quote a secret too, so they are left behind. */
  concealed(error: unknown): unknown {
    if (!this.isUsed) return error;
    const message = this.conceal(messageOf(error));
    if (!(error instanceof Error)) return new Error(message);
    const kind = error instanceof DOMException ? Error.prototype : (Object.getPrototypeOf(error) as object);
    const waits = error instanceof Postponed && { waitMs: error.waitMs, mostTimes: error.mostTimes };
    return Object.assign(Object.setPrototypeOf(new Error(message), kind), { name: error.name }, waits);
  }

  /** The line break with which editors and `echo` end a file is no part of a password. */
  async #read(name: string): Promise<string | undefined> {
    const secret = await this.#secrets.get(name);
    return secret && new TextDecoder().decode(secret.value).replace(/\r?\n$/, '');
  }
}
