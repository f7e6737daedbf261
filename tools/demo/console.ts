/** The console of `usher demo`, the only one with buttons. It is no worker, so that any worker may be killed. */
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { explain } from '../../src/commands/explain/explain.ts';
import { sendCommand } from '../../src/commands/on-call.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { natsChannel } from '../../src/console/inspector/channel.ts';
import { inspectorRoutes } from '../../src/console/inspector/routes.ts';
import { STATELY_INSPECTOR } from '../../src/console/inspector/url.ts';
import { consoleRoutes, viewOf } from '../../src/console/routes.ts';
import { Problem, reply, serveSite, type Routes } from '../../src/console/site.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { LOCAL_QUEUES, type KubeObject } from '../../src/kube/resources.ts';
import { DEFAULT_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import { connectNats } from '../../src/sharding/nats.ts';
import { Roster } from '../../src/sharding/roster.ts';
import { followHeartbeats } from '../../src/sharding/survey.ts';
import { Store } from '../../src/store/store.ts';
import { Watches } from '../../src/store/watches.ts';
import { cachedHistory } from '../../src/telemetry/history/history.ts';
import type { Address } from '../../src/util/http.ts';
import { play, setCondition } from '../sandbox/moves.ts';

/** A UserError from any of these is shown on the page. */
export interface DemoActions {
  /** Gives the new Workload's `namespace/name`. */
  readonly submit: (form: { queue: string }) => Promise<string>;
  readonly failRequest: (request: { namespace: string; name: string }) => Promise<unknown>;
  readonly killWorker: (id: string) => Promise<unknown>;
}

export interface DemoConsoleOptions {
  readonly address: Address;
  /** The flag that the user would change if the address is taken. */
  readonly flag?: string;
  readonly kubeconfig: string;
  readonly nats: readonly string[];
  readonly natsPrefix?: string;
  readonly inspectorUrl?: URL;
  readonly actions: DemoActions;
}

export interface DemoConsole {
  readonly url: string;
  close(): Promise<void>;
}

/** Kueue says this of a Workload whose queue is missing. The scheduler's stand-in only passes it over. */
async function noteMissingQueue(client: KubeClient, key: string, queue: string): Promise<void> {
  const [namespace, name] = key.split('/');
  if (await client.get(LOCAL_QUEUES, { namespace, name: queue })) return;
  await play(client, { namespace, name }, (status) =>
    setCondition(status, 'QuotaReserved', false, 'Misconfigured', `LocalQueue ${queue} doesn't exist`),
  );
}

function formRoutes(actions: DemoActions, client: KubeClient): Routes {
  const byTicket = new Map<string, Promise<string>>();
  const submit = async (queue: string): Promise<string> => {
    const key = await actions.submit({ queue });
    await noteMissingQueue(client, key, queue);
    return key;
  };
  return {
    'GET /api/demo/queues': reply(async () =>
      (await client.list<KubeObject>(LOCAL_QUEUES, { namespace: 'default' })).map(({ metadata }) => metadata.name),
    ),
    // A form that is sent twice has one ticket, and gets one Workload.
    'POST /api/demo/submit': reply(async (query) => {
      const [queue, ticket] = [query.get('queue') ?? 'default', query.get('ticket') ?? randomUUID()];
      if (!/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(queue))
        throw new Problem(400, 'Give a queue’s name: lower-case letters, digits and "-".');
      const made = byTicket.get(ticket) ?? submit(queue);
      byTicket.set(ticket, made);
      made.catch(() => byTicket.delete(ticket));
      return { workload: await made };
    }),
  };
}

const COMMAND_TIMEOUT_MS = 10_000;

function buttonRoutes({ actions, kubeconfig }: DemoConsoleOptions, store: Store, roster: Roster): Routes {
  return {
    'POST /api/demo/fail': reply(async (query) => {
      const { namespace, name, checks } = explain(viewOf(store, query), Date.now());
      const order = checks.find((check) => check.state === 'Pending' && check.order)?.order;
      if (!order) throw new Problem(409, 'This Workload has no request that is waiting.');
      if (order.kind === REQUESTS.kind) return void (await actions.failRequest({ namespace, name: order.name }));
      // No autoscaler fails placeholders, so their step is ended by hand.
      const options = { ...store.identity, kubeconfig, namespace, timeout: COMMAND_TIMEOUT_MS };
      const { done, message } = await sendCommand(name, { verb: 'skip' }, options);
      if (!done) throw new Problem(409, `Nothing was done: ${message}.`);
    }),
    'POST /api/demo/kill': reply(async (query) => {
      const worker = roster.beats.find(({ id }) => id === query.get('worker'));
      if (!worker) throw new Problem(404, 'That worker is not running.');
      await actions.killWorker(worker.id);
    }),
  };
}

export async function startDemoConsole(options: DemoConsoleOptions): Promise<DemoConsole> {
  const { address, flag = '--console', kubeconfig, natsPrefix = 'usher', actions } = options;
  const connection = await connectNats({ nats: options.nats.map((url) => new URL(url)), natsPrefix }, 'usher demo');
  const client = new KubeClient({ kubeconfig });
  const store = new Store({ controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' });
  const watches = new Watches(client, store, pino({ level: 'silent' }));
  const disconnect = async (): Promise<void> => {
    watches.stop();
    await Promise.all([connection.close(), client.close()]);
  };

  const roster = new Roster();
  followHeartbeats(connection, natsPrefix, (beat) => roster.hear(beat, performance.now()));
  try {
    await watches.synced;
    const connected = Promise.resolve(connection);
    const site = await serveSite(address, flag, {
      ...inspectorRoutes(natsChannel(connected, natsPrefix), options.inspectorUrl ?? new URL(STATELY_INSPECTOR)),
      ...formRoutes(actions, client),
      ...buttonRoutes(options, store, roster),
      ...consoleRoutes({
        store,
        demo: true,
        now: () => client.now(),
        fleet: () => {
          roster.expireAsOf(performance.now());
          return roster.beats;
        },
        warning: () => (watches.healthy ? undefined : 'The API server cannot be watched, so this may be out of date.'),
        history: cachedHistory(connected, natsPrefix),
      }),
    });
    return {
      url: site.url,
      close: () => {
        site.close();
        return disconnect();
      },
    };
  } catch (error) {
    await disconnect();
    throw error;
  }
}
