export { type ExternalServerOptions, externalServer } from './external-server.ts';
export {
  defaultLinkSettings,
  type LinkSettings,
  type NatsLinks,
  natsLinks,
  type NatsLinksOptions,
} from './links.ts';
export { namedServer } from './options.ts';
export { defaultServerTimes, privateServer, type PrivateServerOptions } from './private-server.ts';
export type { NatsServer, ServerAddress } from './server.ts';
export { chooseServer } from './server-choice.ts';
export type { Reservation } from './reservations.ts';
