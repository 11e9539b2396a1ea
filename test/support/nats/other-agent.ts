// An agent for a test to kill: it stores one value in a private server, says so, and stays.
import { natsLinks } from '../../../adapters/nats/index.ts';
import { ownServer } from './own-server.ts';
import { openOne, result } from '../../contracts/links-samples.ts';

const links = natsLinks({ server: ownServer({ folder: process.argv[2] ?? '' }), report: () => {} });
const { log } = await openOne(links);
await log.append([result(log, 1)]);
console.log('stored');
