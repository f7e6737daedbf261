/** What `usher doctor` reports. */
import type { ClusterQueue } from '../../kueue/objects.ts';
import type { StoredView, Store } from '../../store/store.ts';

/** api, permissions, nats, workers, checks, backoff, topology, removal, or a provider's own. */
export type Topic = string;

export interface Finding {
  readonly topic: Topic;
  readonly level: 'ok' | 'skipped' | 'warning' | 'error';
  readonly message: string;
  /** Every warning and error has one. */
  readonly cure?: string;
}

/** One reading of the cluster. */
export interface Snapshot {
  readonly store: Store;
  /** Of the Workloads that concern usher. */
  readonly views: readonly StoredView[];
  readonly queues: readonly ClusterQueue[];
  readonly now: number;
  /** What has waited since before this moment has waited too long. */
  readonly overdue: number;
}

export function error(topic: Topic, message: string, cure: string): Finding {
  return { topic, level: 'error', message, cure };
}

export function warning(topic: Topic, message: string, cure: string): Finding {
  return { topic, level: 'warning', message, cure };
}

export function skipped(topic: Topic, message: string): Finding {
  return { topic, level: 'skipped', message };
}

/** The faults or, if there is none, what was found to be well. */
export function orOk(topic: Topic, faults: Finding[], message: string): Finding[] {
  return faults.length > 0 ? faults : [{ topic, level: 'ok', message }];
}

/** A UserError says "cause; cure." */
export function fromSentence(topic: Topic, sentence: string): Finding {
  const at = sentence.lastIndexOf('; ');
  return error(topic, `${sentence.slice(0, at)}.`, capitalized(sentence.slice(at + 2)));
}

function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
