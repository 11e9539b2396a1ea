import type { ActorRefFrom } from 'xstate';
import type { applicationMachine } from '../../machines/applications/application/application.machine.ts';
import type {
  ApplicationContext,
  ApplicationEvent,
} from '../../machines/applications/application/context.ts';
import type { ApplicationSnapshot } from '../../machines/applications/application/status.ts';
import { NotFound, Refused } from '../../machines/kit/errors.ts';
import type { ApplicationsDeps } from '../applications/deps.ts';

/** How commands get at the applications' actors. */
export interface ApplicationView {
  readonly deps: ApplicationsDeps;
  names(): string[];
  actorOf(name: string): ActorRefFrom<typeof applicationMachine> | undefined;
  /** Rejects if the runtime or the record is out of reach meanwhile. */
  when(
    name: string,
    reached: (now: ApplicationSnapshot) => boolean,
    signal?: AbortSignal,
  ): Promise<ApplicationContext>;
  /** Resolves once what it changed is stored. */
  readonly operate: (name: string, event: ApplicationEvent) => Promise<void>;
}

export function partsOfName(whole: string): { name: string; member?: string } {
  const [name = '', ...rest] = whole.split('/');
  return { name, ...(rest.length > 0 && { member: rest.join('/') }) };
}

/** The one that was named, or the only one that stays up. */
export function chosenMember({ name, members }: ApplicationContext, member: string | undefined): string {
  const [only, other] = members.filter((each) => (member === undefined ? !each.role : each.name === member));
  if (only && !other) return only.name;
  const all = members.map((each) => `${name}/${each.name}`).join(', ');
  if (all === '') throw new Refused(`${name} has no containers yet; "troupe why ${name}" says why`);
  throw member === undefined
    ? new Refused(`name one of ${all}`)
    : new NotFound(`there is no ${name}/${member}; there are ${all}`);
}
