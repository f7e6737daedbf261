/**
 * Has kube-scheduler look again at a pod that it has overlooked. Now and then it misses that a pod's victims have gone
 * (kubernetes#141694), and the pod waits beside its empty node until any bound pod is deleted. So usher deletes one.
 */
import type { KubeClient } from '../../kube/client.ts';
import { PODS } from '../../kube/resources.ts';
import { unlessTaken } from '../refusal.ts';
import type { JobPod } from './job-pods.ts';
import { idlePod } from './pod.ts';
import type { PlaceholderSettings } from './settings.ts';

const NUDGE_NAME = 'usher-nudge';
/** No kubelet runs a pod that is bound to no real node, and Kubernetes deletes it if the worker dies first. */
const NO_NODE = 'usher-no-such-node';

/** At the 2nd, 4th, 8th look and so on, since a pod also stays nominated while a victim takes its time to end. */
const isNudgeDue = (looks: number): boolean => looks > 1 && Number.isInteger(Math.log2(looks));

export class Nudger {
  /** How often each pod has been found as it is now. */
  readonly #looks = new WeakMap<JobPod, number>();

  constructor(private readonly settings: PlaceholderSettings) {}

  /** One nudge serves all the pods. */
  async lookAt(client: KubeClient, nominated: readonly JobPod[]): Promise<void> {
    const looksAt = (pod: JobPod): number => this.#looks.get(pod) ?? 0;
    for (const pod of nominated) this.#looks.set(pod, looksAt(pod) + 1);
    if (nominated.map(looksAt).some(isNudgeDue)) await this.#nudge(client);
  }

  async #nudge(client: KubeClient): Promise<void> {
    const { placeholderNamespace: namespace, placeholderImage, placeholderPriorityClass } = this.settings;
    const metadata = { namespace, name: NUDGE_NAME };
    const spec = { ...idlePod(placeholderImage), nodeName: NO_NODE, priorityClassName: placeholderPriorityClass };
    await unlessTaken(PODS.kind, NUDGE_NAME, client.create(PODS, { metadata, spec }));
    await client.delete(PODS, metadata);
  }
}
