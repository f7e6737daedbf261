/** The half of isolated.ts that runs inside the namespace. Its arguments are a port, a socket and the command. */
import { once } from 'node:events';
import { startChild } from './child.ts';
import { forwarderTo } from './isolated.ts';
import { LOOPBACK } from './ports.ts';

const [port, path = '', ...command] = process.argv.slice(2);
await once(forwarderTo({ path }).listen(Number(port), LOOPBACK), 'listening');
const child = startChild('isolated', command);
child.onLine(console.log);
process.exit((await child.exited).code ?? 1);
