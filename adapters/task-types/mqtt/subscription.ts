/** A source's work during one connection: it subscribes, stores what comes in groups, and then acknowledges. */
import type { IPublishPacket } from 'mqtt';
import type { Publishable, ValueTraits, WholeSourceRun } from '../../../actors/ports/task-types.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import type { Alarm } from '../alarm.ts';
import { requiredOption, warn } from '../context.ts';
import { Arrivals } from './arrivals.ts';
import { brokerOf, BrokerConnection, codeOf, waitFor } from './connection.ts';
import { type SourceProgress, QUIET_MS } from './progress.ts';
import { digestOf, idIn, PacketKeys } from './repeats.ts';
import type { BrokerSession } from './session.ts';
import { filterOf, keysIn } from './topics.ts';

const IDLE_MS = 60_000;
const TOPICS_REMEMBERED = 10;
const PROPERTIES = { sessionExpiryInterval: 30 * 24 * 3600, receiveMaximum: 1000 };

export class Subscription {
  readonly #run: WholeSourceRun;
  readonly #session: BrokerSession;
  readonly #progress: SourceProgress;
  readonly #alarm: Alarm;
  readonly #arrivals: Arrivals;
  readonly #keys: PacketKeys;

  constructor(run: WholeSourceRun, session: BrokerSession, progress: SourceProgress) {
    this.#run = run;
    this.#session = session;
    this.#progress = progress;
    this.#alarm = progress.alarm;
    this.#arrivals = new Arrivals(this.#alarm.ring);
    this.#keys = new PacketKeys(session);
  }

  /** Rejects with the cause when the connection is over, and what came by it is stored. */
  async receive(): Promise<never> {
    const { options, signal } = this.#run;
    const clientId = options.clientId || this.#session.facts.clientId;
    const settings = { clientId, clean: false, properties: PROPERTIES, onMessage: this.#arrivals.add };
    const connection = await BrokerConnection.open(options, settings, signal);
    onAbort(connection.ended, this.#alarm.ring);
    try {
      const identity = `${brokerOf(options)} ${clientId}`;
      await this.#resume(identity, connection);
      return await this.#store(identity, connection);
    } finally {
      connection.close();
    }
  }

  async #resume(identity: string, { hasSession }: BrokerConnection): Promise<void> {
    const topic = requiredOption(this.#run, 'topic');
    const { subscribedAs, topics, subscriptions, round } = this.#session.facts;
    if (!hasSession && subscribedAs === identity) {
      const broker = brokerOf(this.#run.options);
      warn(
        this.#run,
        'source.gap',
        `${broker} has lost this task's session, so what was sent meanwhile is missing`,
      );
      this.#session.change({ lostAt: new Date(this.#run.environment.now()).toISOString() });
    }
    if (!hasSession || subscribedAs !== identity)
      this.#session.change({ subscribedAs: undefined, reusesIds: false, round: round + 1 });
    if (!hasSession || filterOf(topic) !== filterOf(topics[0] ?? ''))
      this.#session.change({ hasRetained: false, subscriptions: subscriptions + 1 });
    if (topic !== topics[0])
      this.#session.change({ topics: [...new Set([topic, ...topics])].slice(0, TOPICS_REMEMBERED) });
    await this.#session.save();
  }

  /** At every connection, since a broker that crashed may have gone back to an older state. */
  async #subscribe({ client, isVersion5, granted: limits }: BrokerConnection): Promise<void> {
    const [filter = '', ...others] = new Set(this.#session.facts.topics.map(filterOf));
    const qos = this.#run.options.qos === '0' ? 0 : 1;
    const subscribed = client.subscribeAsync(filter, { qos, ...(isVersion5 && { rh: 1, rap: true }) });
    if (others.length > 0) client.unsubscribe(others, () => {});
    const [granted] = await subscribed;
    if (granted && granted.qos < qos)
      this.#progress.warnOnce(
        'source.degraded',
        'the broker grants only qos 0, so it keeps nothing for this task',
      );
    const { sessionExpiryInterval: seconds = Infinity } = limits;
    if (seconds < PROPERTIES.sessionExpiryInterval)
      this.#progress.warnOnce(
        'source.degraded',
        `the broker keeps this task's session for only ${seconds} s, so a longer outage loses messages`,
      );
  }

  async #store(identity: string, connection: BrokerConnection): Promise<never> {
    const { options, signal } = this.#run;
    let isSubscribed = false;
    let refusal: Refused | undefined;
    // Its answer may be behind messages that must be stored first.
    void this.#subscribe(connection)
      .then(
        () => {
          isSubscribed = true;
          this.#progress.subscribed();
        },
        (error: unknown) => {
          if (connection.ended.aborted || !(error as { packet?: unknown }).packet) return;
          const cause = messageOf(error).replace('Subscribe error: ', '');
          refusal = new Refused(
            `${brokerOf(options)} refuses the subscription to ${options.topic}: ${cause}`,
          );
        },
      )
      .finally(this.#alarm.ring);

    let lastAt = performance.now();
    let lastRetainedAt = lastAt;
    for (;;) {
      signal.throwIfAborted();
      if (!isSubscribed) lastAt = lastRetainedAt = performance.now();
      else if (!this.#session.facts.subscribedAs) this.#session.change({ subscribedAs: identity });
      const group = this.#arrivals.take();
      if (isSubscribed && !connection.ended.aborted)
        this.#progress.reached(group.length > 0 ? performance.now() : lastAt);
      if (group.length > 0) {
        await this.#storeGroup(group, connection);
        lastAt = performance.now();
        if (group.some(({ retain }) => retain)) lastRetainedAt = lastAt;
        else if (isSubscribed && lastAt - lastRetainedAt >= QUIET_MS) this.#noteRetained();
        continue;
      }
      if (refusal) throw refusal;
      if (connection.ended.aborted) {
        await this.#session.save();
        throw waitFor(options, lossOf(connection.ended.reason));
      }
      const isQuiet = isSubscribed && performance.now() - lastAt >= QUIET_MS;
      if (isQuiet) {
        this.#noteRetained();
        this.#keys.beginRound();
      }
      await this.#session.save();
      await this.#alarm.sleep(isQuiet && !this.#progress.isAwaited ? IDLE_MS : QUIET_MS);
    }
  }

  #noteRetained(): void {
    if (!this.#session.facts.hasRetained) this.#session.change({ hasRetained: true });
  }

  async #storeGroup(group: readonly IPublishPacket[], connection: BrokerConnection): Promise<void> {
    const values = group.flatMap((packet) => this.#valueOf(packet, connection) ?? []);
    await this.#session.save();
    if (values.length > 0) await this.#run.publishAll(values);
    for (const packet of group) connection.acknowledge(packet);
  }

  #valueOf(packet: IPublishPacket, { isVersion5 }: BrokerConnection): Publishable | undefined {
    const { topic, retain } = packet;
    const content = packet.payload as Buffer;
    const { hasRetained, subscriptions } = this.#session.facts;
    const byPacket = this.#keys.keyOf(packet);
    // An empty message clears a retained one. Version 3.1.1 does not say which were sent as retained.
    if (content.length === 0 && (retain || !isVersion5)) return undefined;
    // It also sends the retained messages at each subscription, where 5 does so only at a new one.
    const isCopy = retain && !isVersion5;
    if (isCopy && hasRetained) return undefined;
    const key =
      this.#idOf(topic, content) ?? (isCopy ? `retained ${subscriptions} ${digestOf(packet)}` : byPacket);
    return { content, key, ...this.#traitsOf(topic) };
  }

  #idOf(topic: string, content: Buffer): string | undefined {
    const { idField } = this.#run.options;
    if (!idField) return undefined;
    const id = idIn(content, idField);
    if (id !== undefined) return `id ${topic}\0${id}`;
    const message = `a message on ${shown(topic)} has no text or number in the JSON field "${idField}"; such messages are stored, and can repeat`;
    this.#progress.warnOnce('source.unkeyed', message);
    return undefined;
  }

  /** What the broker had queued under an earlier topic has that one's captures. */
  #traitsOf(topic: string): ValueTraits {
    const keys = this.#session.facts.topics.map((each) => keysIn(each, topic)).find(Boolean);
    try {
      return checkedTraits({ name: topic, keys });
    } catch (error) {
      const message = `a message on ${shown(topic)} is stored without its name and keys: ${messageOf(error)}`;
      this.#progress.warnOnce('source.unnamed', message);
      return {};
    }
  }
}

function shown(topic: string): string {
  return JSON.stringify(topic.slice(0, 100));
}

const TAKEN_OVER = 142;

function lossOf(cause: unknown): string {
  return codeOf(cause) === TAKEN_OVER
    ? 'another client has connected with the same client id'
    : messageOf(cause);
}
