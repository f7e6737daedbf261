/** A loopback TCP relay that can be cut and mended, to partition one client from one server. */
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { LOOPBACK } from './ports.ts';

/** `reset` breaks connections and refuses new ones. `stall` holds every byte, and delivers it late, on mending. */
export type Cut = 'reset' | 'stall';

export interface Relay {
  /** The target's URL, with the relay's port. */
  readonly url: string;
  readonly cut: (how?: Cut) => void;
  /** The open connections carry nothing more and never end, as when a firewall forgets them. New ones work. */
  readonly forget: () => void;
  readonly mend: () => void;
  /** Breaks the connections that are open, and leaves it cut or whole as it was. */
  readonly disconnect: () => void;
  readonly stop: () => Promise<void>;
}

export async function startRelay(target: string): Promise<Relay> {
  const { protocol, hostname, port } = new URL(target);
  const peers = new Map<Socket, Socket>();
  const forgotten = new Set<Socket>();
  let state: Cut | undefined;

  const forward = (from: Socket, to: Socket): void => {
    peers.set(from, to);
    from.on('error', () => forgotten.has(from) || to.destroy());
    from.on('close', () => {
      peers.delete(from);
      if (!forgotten.has(from)) to.end();
    });
    if (!state) from.pipe(to);
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'reset') return void client.destroy();
    const upstream = connect({ host: hostname, port: Number(port), noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(server.listen(0, LOOPBACK), 'listening');

  const cut = (how: Cut = 'reset'): void => {
    state = how;
    for (const socket of peers.keys()) {
      if (how === 'reset') socket.destroy();
      else socket.unpipe();
    }
  };
  return {
    url: `${protocol}//${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    cut,
    forget: () => {
      for (const socket of peers.keys()) forgotten.add(socket.unpipe());
    },
    mend: () => {
      if (state === 'stall') for (const [from, to] of peers) if (!forgotten.has(from)) from.pipe(to);
      state = undefined;
    },
    disconnect: () => peers.forEach((socket) => socket.destroy()),
    stop: async () => {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
