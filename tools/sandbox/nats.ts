/** Real nats-servers with JetStream on loopback: one alone, or three in a cluster. */
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { scratchDirectory, type Server } from './child.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { startServer } from './tools.ts';
import { waitFor } from './wait.ts';

export interface NatsOptions {
  readonly nodes?: 1 | 3;
  /** More flags for each node, such as `--config` for accounts or TLS. */
  readonly args?: readonly string[];
}

export interface Nats {
  readonly urls: readonly string[];
  /** Kills it; `wipe` also loses its JetStream data. */
  readonly stopNode: (index: number, options?: { wipe?: boolean }) => Promise<void>;
  /** Returns when it takes connections. A cluster's JetStream may need some seconds more to elect a leader. */
  readonly startNode: (index: number) => Promise<void>;
  readonly stop: () => Promise<void>;
}

function greets(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const socket = connect(port, LOOPBACK).on('error', reject);
    socket.on('close', () => resolve(socket.bytesRead > 0)).once('data', () => socket.destroy());
  });
}

export async function startNats({ nodes = 1, args = [] }: NatsOptions = {}): Promise<Nats> {
  const scratch = scratchDirectory('usher-nats-');
  const somePorts = (): Promise<number[]> => Promise.all(Array.from({ length: nodes }, freePort));
  const [ports, routePorts] = [await somePorts(), await somePorts()];
  const urlOf = (port?: number): string => `nats://${LOOPBACK}:${port}`;
  const storeOf = (index: number): string => join(scratch.path, `node-${index}`);
  const servers = new Map<number, Server>();

  const startNode = async (index: number): Promise<void> => {
    const port = ports[index];
    if (port === undefined) throw new RangeError(`There is no NATS node ${index} among ${nodes}`);
    if (servers.has(index)) return;
    const own = ['--addr', LOOPBACK, '--port', `${port}`, '--name', `node-${index}`];
    own.push('--jetstream', '--store_dir', storeOf(index));
    if (nodes > 1) {
      const routes = routePorts.filter((_, other) => other !== index).map(urlOf);
      own.push('--cluster_name', 'sandbox', '--cluster', urlOf(routePorts[index]), '--routes', routes.join());
    }
    const server = await startServer('nats-server', [...own, ...args], scratch.path);
    servers.set(index, server);
    await waitFor('nats-server', () => greets(port), { guard: server.assertRunning, everyMs: 25 });
  };
  const stopNode: Nats['stopNode'] = async (index, { wipe } = {}) => {
    await servers.get(index)?.kill();
    servers.delete(index);
    if (wipe) await rm(storeOf(index), { recursive: true, force: true });
  };
  const stop = async (): Promise<void> => {
    await Promise.all(ports.map((_, index) => stopNode(index)));
    await scratch.remove();
  };

  try {
    for (const index of ports.keys()) await startNode(index);
  } catch (error) {
    await stop();
    throw error;
  }
  return { urls: ports.map(urlOf), startNode, stopNode, stop };
}
