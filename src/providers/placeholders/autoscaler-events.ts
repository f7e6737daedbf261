/** What an autoscaler says of placeholders, which it says in Events on them. */
import { cut } from '../../../machines/rules/text.ts';
import type { Ending } from '../../../machines/rules/view.ts';
import type { KubeObject } from '../../kube/resources.ts';
import { sharedWord } from '../../util/sharing.ts';
import { orderIdIn } from './gang.ts';

export interface PodEvent extends KubeObject {
  involvedObject?: { kind?: string; name?: string; uid?: string };
  reason?: string;
  message?: string;
  lastTimestamp?: string | null;
  source?: { component?: string };
  reportingComponent?: string;
}

/** An autoscaler's last remark on one pod. */
export interface Remark extends Ending {
  /** Otherwise it is a refusal. */
  readonly isPromise: boolean;
  /** Since when it has said nothing to the contrary. */
  readonly since: number;
}

interface RemarkEvent extends Remark {
  readonly lastAt: number;
}

const PROMISES = ['Nominated', 'TriggeredScaleUp'];
const REFUSALS = ['FailedScaleUp', 'NotTriggerScaleUp', 'FailedScheduling'];
/** How Karpenter passes over a NodePool that is not meant for the pod. */
const OTHER_NODE_POOL =
  /^(incompatible requirements|did not tolerate|key \S+, .* not in |label ".*" does not have known values)/;

/** Karpenter gives a cause for every NodePool. Those that the pod does not select only matter if it selects none. */
function aboutOwnPool(message: string): string {
  const [, preface, list] = /^(Failed to schedule pod, )(.*)$/s.exec(message) ?? [];
  const own = list?.split('; ').filter((part) => !OTHER_NODE_POOL.test(part)) ?? [];
  return own.length > 0 ? preface + own.join('; ') : message;
}

export class AutoscalerEvents {
  /** By the pod's uid, then by the Event's key. */
  readonly #byPod = new Map<string, Map<string, RemarkEvent>>();
  readonly #podOf = new Map<string, string>();

  keys(): Iterable<string> {
    return this.#podOf.keys();
  }

  about(podUid: string): Remark | undefined {
    const events = [...(this.#byPod.get(podUid)?.values() ?? [])];
    // Times are in whole seconds. Of two in one second the refusal is the later, since it follows a failed try.
    const [last] = events.sort((a, b) => b.lastAt - a.lastAt || +a.isPromise - +b.isPromise || b.since - a.since);
    if (!last) return undefined;
    const contrary = events.find(({ isPromise }) => isPromise !== last.isPromise)?.lastAt ?? 0;
    const first = Math.min(...events.filter(({ isPromise }) => isPromise === last.isPromise).map(({ since }) => since));
    return { ...last, since: last.isPromise ? last.lastAt : Math.max(first, contrary) };
  }

  /** The order that it is about, if an autoscaler sent it. */
  set(key: string, event?: PodEvent): string | undefined {
    if (!event) {
      const uid = this.#podOf.get(key) ?? '';
      const events = this.#byPod.get(uid);
      if (events?.delete(key) && events.size === 0) this.#byPod.delete(uid);
      return void this.#podOf.delete(key);
    }
    const { reason = '', message = '', involvedObject: { kind, name = '', uid = '' } = {}, metadata } = event;
    // The scheduler's own reason is on the pod.
    const isScheduler = (event.source?.component || event.reportingComponent)?.endsWith('scheduler');
    if (![...PROMISES, ...REFUSALS].includes(reason) || isScheduler || kind !== 'Pod') return undefined;
    const remark = {
      reason: sharedWord(reason),
      message: sharedWord(cut(aboutOwnPool(message), 1_024)),
      isPromise: PROMISES.includes(reason),
      since: Date.parse(metadata.creationTimestamp),
      lastAt: Date.parse(event.lastTimestamp ?? metadata.creationTimestamp),
    };
    this.#podOf.set(key, uid);
    this.#byPod.set(uid, (this.#byPod.get(uid) ?? new Map<string, RemarkEvent>()).set(key, remark));
    return orderIdIn(name);
  }
}
