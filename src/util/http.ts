/** Listening for HTTP. */
import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { UserError, messageOf } from './errors.ts';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Listening {
  readonly server: Server;
  readonly url: string;
  close(): void;
}

/** `flag` is what the user would change if the address cannot be had. */
export async function listen({ host, port }: Address, flag: string, listener: RequestListener): Promise<Listening> {
  // With no host, Node listens on every address: IPv6 and IPv4, or IPv4 alone on a kernel without IPv6.
  const server = createServer(listener).listen(port, host === '::' ? undefined : host);
  await once(server, 'listening').catch((error: unknown) => {
    throw new UserError(`Cannot listen on ${host}:${port} (${messageOf(error)}); give ${flag} another address.`);
  });
  const url = `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return { server, url, close: () => void server.close().closeAllConnections() };
}
