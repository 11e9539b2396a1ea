export {
  defaultLinkSettings,
  type LinkSettings,
  type NatsLinks,
  type NatsLinksOptions,
  natsLinks,
} from './links.ts';
export type { Reservation } from './pipelines/reservations.ts';
export { type ExternalServerOptions, externalServer } from './server/external.ts';
export { namedServer } from './server/options.ts';
export { defaultServerTimes, type PrivateServerOptions, privateServer } from './server/private.ts';
export type { NatsServer, ServerAddress } from './server/server.ts';
