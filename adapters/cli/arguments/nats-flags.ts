import { type Command, Option } from 'commander';
import type { NatsOptions } from '../../../actors/ports/agent.ts';
import { nonEmpty, wholeNumber } from './parse.ts';

const joined = (text: string, earlier?: string): string => [earlier ?? [], nonEmpty(text)].flat().join(',');

export const fleetKeyOption = (): Option =>
  new Option(
    '--fleet-key <file>',
    "the fleet's secret key (default: fleets/NAME.key in the state folder)",
  ).env('TROUPE_FLEET_KEY');

/** Adds the flags of `NatsOptions`. `purpose` says what `--nats` does for this command. */
export function withNatsFlags(command: Command, purpose: string): Command {
  const options = [
    new Option('--nats <url>', `${purpose}; repeat it for each node of a cluster`)
      .env('TROUPE_NATS_URL')
      .argParser(joined),
    new Option('--nats-creds <file>', 'a .creds file').env('TROUPE_NATS_CREDS'),
    new Option('--nats-user <name>', 'a user name').env('TROUPE_NATS_USER'),
    new Option('--nats-password <text>', 'its password; the variable keeps it out of "ps"').env(
      'TROUPE_NATS_PASSWORD',
    ),
    new Option('--nats-token <text>', 'a token').env('TROUPE_NATS_TOKEN'),
    new Option('--nats-ca <file>', 'insist on TLS, and trust this authority (PEM)').env('TROUPE_NATS_CA'),
    new Option('--nats-cert <file>', "this client's certificate (PEM)").env('TROUPE_NATS_CERT'),
    new Option('--nats-key <file>', 'its key (PEM)').env('TROUPE_NATS_KEY'),
    new Option('--replicas <count>', 'copies of each stream on a cluster (default: 1)')
      .env('TROUPE_REPLICAS')
      .argParser(wholeNumber(1)),
    fleetKeyOption(),
  ];
  for (const option of options) command.addOption(option.helpGroup('NATS:'));
  return command;
}

/** Only these, so that no other flag is taken for one. */
export function natsOptionsOf(flags: NatsOptions): NatsOptions {
  const {
    nats,
    natsCreds,
    natsUser,
    natsPassword,
    natsToken,
    natsCa,
    natsCert,
    natsKey,
    replicas,
    fleetKey,
  } = flags;
  return {
    nats,
    natsCreds,
    natsUser,
    natsPassword,
    natsToken,
    natsCa,
    natsCert,
    natsKey,
    replicas,
    fleetKey,
  };
}
