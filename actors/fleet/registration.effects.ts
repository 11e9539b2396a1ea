import { type ActorRefFrom, fromPromise } from 'xstate';
import { type RegistrationInput, registrationMachine } from '../../machines/fleet/registration.machine.ts';
import type { Branch } from '../ports/branch.ts';
import type { Environment } from '../ports/environment.ts';

/** Sends what `describe` gives after each registration, and in between when it has changed. */
export function registering<News>(
  environment: Environment,
  input: RegistrationInput,
  calls: {
    register?(signal: AbortSignal): Promise<void>;
    describe(signal: AbortSignal): Promise<News | undefined> | News;
    send(news: News, signal: AbortSignal): Promise<void>;
  },
): Branch<void> & { isHeard(): boolean } {
  let current = (): ActorRefFrom<typeof registrationMachine> | undefined => undefined;
  let sent: string | undefined;
  async function sendNews(signal: AbortSignal): Promise<void> {
    const news = await calls.describe(signal);
    if (news === undefined || JSON.stringify(news) === sent) return;
    await calls.send(news, signal);
    sent = JSON.stringify(news);
  }
  const logic = registrationMachine.provide({
    actions: { report: (_, notice) => environment.report(notice) },
    actors: {
      register: fromPromise(async ({ signal }) => {
        sent = undefined;
        await (calls.register ? calls.register(signal) : sendNews(signal));
      }),
      sendNews: fromPromise(({ signal }) => sendNews(signal)),
    },
  });
  return {
    logic,
    input,
    control: (find) => void (current = find),
    isHeard: () => current()?.getSnapshot().context.hasRegistered === true,
  };
}
