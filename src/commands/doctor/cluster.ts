/** Reads the cluster once, which also shows whether it serves the APIs that usher needs. */
import { concernsUsher } from '../../../machines/rules/facts.ts';
import type { KubeClient } from '../../kube/client.ts';
import { asUserError, notServed } from '../../kube/errors.ts';
import { readFeed, type Feed } from '../../kube/feed.ts';
import { CLUSTER_QUEUES, WORKLOADS, type KubeObject } from '../../kube/resources.ts';
import { catalogFeeds, namespacedFeeds } from '../../store/feeds.ts';
import { Store, type Identity } from '../../store/store.ts';
import { messageOf } from '../../util/errors.ts';
import { some } from '../../util/terminal.ts';
import { readAuxiliary } from '../auxiliary.ts';
import { error, fromSentence, orOk, warning, type Finding, type Snapshot } from './findings.ts';

export interface Reading {
  readonly findings: Finding[];
  /** Absent when a kind could not be read, since what is missing would look like a fault. */
  readonly snapshot?: Snapshot;
  readonly reached: boolean;
  /** A check needs a provider whose API is not served, so the snapshot has none of its orders. */
  readonly lacksOrders?: boolean;
}

/** A provider's API may be absent until a check needs it. */
function unservedApis({ catalog, providers }: Store): Finding[] {
  const checks = [...catalog.checks].flatMap(([name, { unserved }]) => (unserved ? name : []));
  if (checks.length === 0) return [];
  const message = `These AdmissionChecks are inactive without that API, which stops their queues: ${some(checks)}.`;
  return [
    ...providers.flatMap((provider) =>
      provider.lack()?.unserved ? fromSentence('api', notServed(provider.feeds[0].resource).message) : [],
    ),
    warning('api', message, 'Have them name a plan of placeholders, or install that API.'),
  ];
}

export async function readCluster(client: KubeClient, identity: Identity, patienceMs: number): Promise<Reading> {
  const store = new Store(identity);
  const { server } = client.connection;
  // Before the reading, so that a long one does not make anything look late.
  const startedAt = performance.now();
  const faults: Finding[] = [];
  const read = async (feed: Feed): Promise<Finding | undefined> => {
    const set = (key: string, object?: KubeObject): void => {
      try {
        feed.set(key, object);
      } catch (cause) {
        const message = `${feed.resource.kind} ${key} cannot be read (${messageOf(cause)}), so workers ignore it.`;
        faults.push(warning('api', message, 'Mend or delete it.'));
      }
    };
    try {
      await readFeed(client, { ...feed, set, optional: feed.optional && feed.resource !== CLUSTER_QUEUES });
      return undefined;
    } catch (cause) {
      const known = asUserError(cause, feed.resource);
      if (known) return fromSentence('api', known.message);
      const message = `The API server at ${server} does not answer (${messageOf(cause)}).`;
      return error('api', message, 'Check the network, or choose another cluster with --context.');
    }
  };
  const results = await Promise.all([...catalogFeeds(store), ...namespacedFeeds(store)].map(read));
  const now = client.now() - (performance.now() - startedAt);
  const failures = [...new Map(results.flatMap((each) => (each ? [[each.message, each] as const] : []))).values()];
  // One cause for every kind is a fault of the connection, and not of a CRD or a role.
  const reached = failures.length !== 1 || results.includes(undefined);
  if (failures.length > 0) return { findings: [...failures, ...faults], reached };

  await readAuxiliary(client, store.providers);
  const unserved = unservedApis(store);
  const views = [...store.workloads.keys()].flatMap((key) => store.view(key) ?? []).filter(concernsUsher);
  return {
    findings: orOk('api', [...unserved, ...faults], `${server} serves ${WORKLOADS.apiVersion}.`),
    snapshot: { store, views, queues: [...store.objects.queues.values()], now, overdue: now - patienceMs },
    reached,
    lacksOrders: unserved.length > 0,
  };
}
