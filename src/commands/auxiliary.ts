/** The last step of a command that reads the cluster once: the kinds that providers can do without. */
import type { KubeClient } from '../kube/client.ts';
import { readFeed } from '../kube/feed.ts';
import type { Provider } from '../providers/provider.ts';

/** Whatever keeps a reader from one of these kinds, the provider does without it, as on a worker that lacks the right. */
export async function readAuxiliary(client: KubeClient, providers: readonly Provider[]): Promise<void> {
  const feeds = providers.flatMap(({ auxiliaryFeeds = [] }) => auxiliaryFeeds);
  await Promise.all(feeds.map((feed) => readFeed(client, feed).catch(() => feed.onAvailability?.('forbidden'))));
  for (const provider of providers) provider.settle?.();
}
