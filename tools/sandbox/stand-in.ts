/** The loop that the stand-ins share: one step at a time for each object, always on its latest version. */
import type { KubeClient } from '../../src/kube/client.ts';
import { ApiError, hasCode } from '../../src/kube/errors.ts';
import { keyOf, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { messageOf } from '../../src/util/errors.ts';

export interface StandInOptions {
  /** Leaves every other namespace alone. */
  readonly namespace?: string;
}

export interface StandIn {
  readonly stop: () => void;
}

export interface Loop extends StandIn {
  /** Steps one object again, or all, for when something else that the step reads has changed. */
  readonly revisit: (key?: string) => void;
}

/** A write in progress, or the time (as `Date.now()`) at which to look again, or nothing to do. */
export type Step<T> = (object: T) => Promise<T> | number | undefined;

interface Entry<T> {
  object: T;
  busy?: boolean;
  /** Something changed during the write in progress. */
  stale?: boolean;
  timer?: NodeJS.Timeout;
}

const RETRY_MS = 250;
const LONGEST_TIMER_MS = 3_600_000;

/** In a sandbox there is one etcd, whose revisions these are. */
export function revisionOf({ metadata }: KubeObject): number {
  return Number(metadata.resourceVersion);
}

export async function startLoop<T extends KubeObject>(
  client: KubeClient,
  resource: Resource,
  { namespace }: StandInOptions,
  step: Step<T>,
): Promise<Loop> {
  const entries = new Map<string, Entry<T>>();

  const visit = async (entry: Entry<T>): Promise<void> => {
    const { object } = entry;
    const key = keyOf(object.metadata);
    entry.stale = entry.busy;
    if (entry.busy || entries.get(key) !== entry) return;
    clearTimeout(entry.timer);
    const later = (ms: number): void => void (entry.timer = setTimeout(() => void visit(entry), ms).unref());
    const next = step(object);
    if (next === undefined) return;
    if (typeof next === 'number') return later(Math.min(next - Date.now(), LONGEST_TIMER_MS));
    entry.busy = true;
    try {
      const written = await next;
      if (revisionOf(written) > revisionOf(entry.object)) entry.object = written;
    } catch (error) {
      if (error instanceof ApiError && [400, 422].includes(error.code))
        console.error(`A stand-in's write to ${resource.kind} ${key} was refused: ${messageOf(error)}`);
      // After a conflict, the watch brings the newer version.
      else if (!hasCode(error, 409)) later(RETRY_MS);
    }
    entry.busy = false;
    if (entry.stale || entry.object !== object) void visit(entry);
  };

  const watch = new Watch<T>(client, {
    resource,
    keys: () => entries.keys(),
    onDelete: (key) => entries.delete(key),
    onObject: (key, object) => {
      if (namespace && object.metadata.namespace !== namespace) return;
      const entry = entries.get(key) ?? { object };
      if (revisionOf(object) < revisionOf(entry.object)) return;
      entries.set(key, Object.assign(entry, { object }));
      void visit(entry);
    },
  });
  await watch.synced;
  return {
    revisit: (key) => {
      for (const entry of key === undefined ? entries.values() : [entries.get(key)]) if (entry) void visit(entry);
    },
    stop: () => {
      watch.stop();
      entries.clear();
    },
  };
}

export interface Mirror<T> extends StandIn {
  /** By `keyOf`. */
  readonly objects: Map<string, T>;
  /** Called after an object has come, changed or gone. */
  readonly onChange: (listener: (key: string) => void) => void;
}

export async function startMirror<T extends KubeObject>(
  client: KubeClient,
  resource: Resource,
  { metadataOnly }: { metadataOnly?: boolean } = {},
): Promise<Mirror<T>> {
  const objects = new Map<string, T>();
  const listeners: ((key: string) => void)[] = [];
  const watch = new Watch<T>(client, {
    resource,
    metadataOnly,
    keys: () => objects.keys(),
    onDelete: (key) => {
      objects.delete(key);
      listeners.forEach((listener) => listener(key));
    },
    onObject: (key, object) => {
      objects.set(key, object);
      listeners.forEach((listener) => listener(key));
    },
  });
  await watch.synced;
  return { objects, onChange: (listener) => void listeners.push(listener), stop: () => watch.stop() };
}
