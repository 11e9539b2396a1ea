import type { OptionCheck, TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { oneOf } from '../option-checks.ts';
import { filterFault, sinkTopicFault } from './topics.ts';

type Options = TaskTypeDefinition['options'];

/** Its faults leave the text out, since it may hold a password. */
const url: OptionCheck = (value) => {
  const { protocol = '', hostname, username, password } = URL.canParse(value) ? new URL(value) : {};
  if (!/^(mqtt|ws)s?:$/.test(protocol) || !hostname)
    return 'must be a URL such as mqtt://broker:1883; mqtts://, ws:// and wss:// work too';
  return username || password ? 'must hold no login: give the options "username" and "password"' : undefined;
};

function pem(kind: string): OptionCheck {
  return (value) =>
    new RegExp(`-----BEGIN [A-Z ]*${kind}-----`).test(value)
      ? undefined
      : `must be the text of a PEM ${kind.toLowerCase()}, and not a path; {{secret "NAME"}} can give it`;
}

const CONNECTION: Options = {
  url: { isRequired: true, check: url },
  username: {},
  password: {},
  version: { check: oneOf('5', '3.1.1') },
  clientId: {},
  ca: { check: pem('CERTIFICATE') },
  cert: { check: pem('CERTIFICATE') },
  key: { check: pem('PRIVATE KEY') },
};

export const SOURCE_OPTIONS: Options = {
  ...CONNECTION,
  topic: { isRequired: true, check: filterFault },
  qos: {
    check: (value) =>
      /^[01]$/.test(value) ? undefined : 'must be 0 or 1; 1 also takes the messages that were sent with 2',
  },
  idField: {},
};

export const SINK_OPTIONS: Options = {
  ...CONNECTION,
  topic: { isRequired: true, isTemplate: true, check: sinkTopicFault },
  qos: { check: oneOf('0', '1', '2') },
  retain: { check: oneOf('true', 'false') },
};
