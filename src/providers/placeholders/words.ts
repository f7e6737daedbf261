/** What the autoscaler says of a gang, which it says in Events on the pods. */
import { cut } from '../../../machines/rules/text.ts';
import type { Ending } from '../../../machines/rules/view.ts';
import type { KubeObject } from '../../kube/resources.ts';
import { orderIdIn } from './gang.ts';

export interface PodEvent extends KubeObject {
  involvedObject?: { kind?: string; name?: string; uid?: string };
  reason?: string;
  message?: string;
  lastTimestamp?: string | null;
  source?: { component?: string };
  reportingComponent?: string;
}

const GOOD_NEWS = ['Nominated', 'TriggeredScaleUp'];
/** Of two in one second, the later in this list is kept: why nothing more comes matters most. */
const REASONS = [...GOOD_NEWS, 'FailedScaleUp', 'NotTriggerScaleUp', 'FailedScheduling'];

/** Each pod of a gang gets its own good news, which differs only in a name or a number and is not worth a write. */
const SAME_REASON_MS = 30_000;

export interface Said extends Ending {
  /** If it says that no node will come: the uid of the pod that it says so of. */
  readonly refuses?: string;
  readonly key: string;
  readonly rank: number;
}

export class Words {
  readonly #byOrder = new Map<string, Said>();
  readonly #orderOf = new Map<string, string>();

  keys(): Iterable<string> {
    return this.#orderOf.keys();
  }

  about(orderId: string): Said | undefined {
    return this.#byOrder.get(orderId);
  }

  /** The order that has new words, if any has. */
  set(key: string, event?: PodEvent): string | undefined {
    if (!event) {
      this.#byOrder.delete(this.#orderOf.get(key) ?? '');
      return void this.#orderOf.delete(key);
    }
    const { reason = '', message = '', involvedObject, metadata } = event;
    // The scheduler's own words are on the pod.
    const isScheduler = (event.source?.component || event.reportingComponent)?.endsWith('scheduler');
    if (!REASONS.includes(reason) || isScheduler || involvedObject?.kind !== 'Pod') return undefined;
    const orderId = orderIdIn(involvedObject.name ?? '');
    const rank = Date.parse(event.lastTimestamp ?? metadata.creationTimestamp) + REASONS.indexOf(reason);
    const known = this.#byOrder.get(orderId);
    if (known && rank < known.rank + (known.reason === reason && GOOD_NEWS.includes(reason) ? SAME_REASON_MS : 0))
      return undefined;
    this.#orderOf.delete(known?.key ?? '');
    this.#orderOf.set(key, orderId);
    const refuses = GOOD_NEWS.includes(reason) ? undefined : involvedObject.uid;
    this.#byOrder.set(orderId, { key, rank, refuses, reason, message: cut(message, 1_024) });
    return orderId;
  }
}
