/** One Workload and its objects, as they stand at some point of the history. */
import type { KubeObject } from '../../src/kube/resources.ts';
import type { ProvisioningRequest, Workload } from '../../src/kueue/objects.ts';
import type { Change } from './history.ts';
import { evictionsOf, isLive, originOf } from './objects.ts';

export class Life {
  workload?: Workload;
  /** What exists, by uid. */
  readonly requests = new Map<string, ProvisioningRequest>();
  readonly templates = new Map<string, KubeObject>();
  /** The last version of each request that was made during the latest reservation and for it, deleted or not. */
  readonly ofReservation = new Map<string, ProvisioningRequest>();
  /** Requests that came after their reservation had ended, from a worker that was paused or cut off. */
  late = 0;

  constructor(readonly name: string) {}

  /** Whether the Workload holds the reservation that this request or template was made for. */
  isCurrent(object: KubeObject): boolean {
    return (
      this.workload !== undefined && isLive(this.workload) && originOf(object).round === evictionsOf(this.workload)
    );
  }

  requestsOf(check: string): ProvisioningRequest[] {
    return [...this.ofReservation.values()].filter((request) => originOf(request).check === check);
  }

  apply({ kind, object, deleted }: Change): void {
    const { uid } = object.metadata;
    if (kind === 'Workload') {
      if (isLive(object) && !(this.workload && isLive(this.workload))) this.ofReservation.clear();
      this.workload = deleted ? undefined : object;
    } else if (deleted) (kind === 'PodTemplate' ? this.templates : this.requests).delete(uid);
    else if (kind === 'PodTemplate') this.templates.set(uid, object);
    else {
      const isNew = !this.requests.has(uid);
      if (isNew ? this.isCurrent(object) : this.ofReservation.has(uid)) this.ofReservation.set(uid, object);
      else if (isNew) this.late += 1;
      this.requests.set(uid, object);
    }
  }
}
