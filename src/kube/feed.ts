/** A kind of object and where it goes, to be filled by a watch or by a single read. */
import type { KubeClient, Selection } from './client.ts';
import { hasCode } from './errors.ts';
import { keyOf, type KubeObject, type Resource } from './resources.ts';

/** `missing` means that the server does not serve the kind, and `forbidden` that we may not read it. */
export type Availability = 'available' | 'missing' | 'forbidden';

export interface Feed extends Selection {
  readonly resource: Resource;
  /** For metrics, where a kind has more than one feed. */
  readonly name?: string;
  /** A reader of one namespace reads all of it anyway. */
  readonly clusterScoped?: boolean;
  readonly metadataOnly?: boolean;
  /** It may be missing or forbidden, and may come later. It starts as `available`. */
  readonly optional?: boolean;
  /** A worker watches it only while this holds. It is asked again whenever a Workload's view changes. */
  readonly isWanted?: () => boolean;
  readonly onAvailability?: (availability: Availability) => void;
  readonly keys: () => Iterable<string>;
  /** No object means that it was deleted. */
  readonly set: (key: string, object?: KubeObject) => void;
}

/** Fills a feed once, with no watch. */
export async function readFeed(client: KubeClient, feed: Feed, namespace?: string): Promise<void> {
  const selection = { ...feed, namespace: feed.namespace ?? (feed.clusterScoped ? undefined : namespace) };
  try {
    for await (const page of client.pages<KubeObject>(feed.resource, selection)) {
      for (const object of page.items ?? []) feed.set(keyOf(object.metadata), object);
    }
  } catch (error) {
    if (!feed.optional || !hasCode(error, 403, 404)) throw error;
    feed.onAvailability?.(error.code === 403 ? 'forbidden' : 'missing');
  }
}
