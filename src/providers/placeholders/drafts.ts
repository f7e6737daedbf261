/** The pods that an order needs, or the reason why placeholders cannot stand for it. */
import type { V1NodeSelector, V1PersistentVolume, V1PersistentVolumeClaim, V1PodSpec } from '@kubernetes/client-node';
import type { Draft } from '../../kube/client.ts';
import { CLAIMS, PODS, VOLUMES } from '../../kube/resources.ts';
import { needsDigest, type OrderedPodSet } from '../../kueue/pod-templates.ts';
import { stampAnnotation } from '../../kueue/stamp.ts';
import type { OrderJob } from '../provider.ts';
import { Refusal, refusable } from '../refusal.ts';
import { orderIdOf, type Particulars } from './gang.ts';
import { CannotStandIn, claimsOf, placeholderSpec } from './pod.ts';
import { MOST_PODS, PLACEHOLDER_PRIORITY, type PlaceholderSettings } from './settings.ts';

/** Half a gang must not be consolidated away. */
const DO_NOT_DISRUPT = {
  'karpenter.sh/do-not-disrupt': 'true',
  'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
};
/** A running placeholder ends this long after its step would have, so that GPUs are not held for ever without usher. */
const OUTLIVES_STEP_SECONDS = 3_600;

export const TOPOLOGY_OBJECTION =
  'is topology-aware, and Kueue would count the placeholders against the room on its nodes';

export interface Drafts {
  readonly id: string;
  readonly particulars: Particulars;
  readonly specs: readonly V1PodSpec[];
  readonly draft: (name: string, podSet: number) => Draft;
}

/** The nodes that can reach each volume that the pod claims. */
async function volumeTermsOf(
  { client, workload }: OrderJob,
  { name: podSet, template }: OrderedPodSet,
): Promise<V1NodeSelector[]> {
  const terms: V1NodeSelector[] = [];
  for (const name of claimsOf(template.spec ?? { containers: [] })) {
    const claim = await client.get<V1PersistentVolumeClaim>(CLAIMS, { namespace: workload.namespace, name });
    const volumeName = claim?.spec?.volumeName;
    const volume = volumeName ? await client.get<V1PersistentVolume>(VOLUMES, { name: volumeName }) : undefined;
    if (!volume) {
      const reason = `it is ${claim ? 'not bound' : 'missing'}, so the nodes that can use it are not known; bind it first, or set omit.volumes on the step`;
      throw new CannotStandIn(podSet, `PersistentVolumeClaim "${name}"`, reason);
    }
    if (volume.spec?.nodeAffinity?.required) terms.push(volume.spec.nodeAffinity.required);
  }
  return terms;
}

export async function draftsFor(
  job: OrderJob,
  settings: PlaceholderSettings,
  controller: string,
  priority = PLACEHOLDER_PRIORITY,
): Promise<Drafts> {
  const { workload, write, podSets, timeoutMs = 0 } = job;
  const id = orderIdOf(write.stamp);
  const refusal = (reason: string): Refusal => new Refusal(PODS.kind, `${id}-0-0`, reason);
  const counts = podSets.map(({ count }) => count);
  const size = counts.reduce((sum, count) => sum + count, 0);
  if (size > MOST_PODS) throw refusal(`the job has ${size} pods, and an order holds at most ${MOST_PODS} placeholders`);
  const topology = write.flavors.find(({ topologyAware }) => topologyAware);
  if (topology) throw refusal(`ResourceFlavor "${topology.name}" ${TOPOLOGY_OBJECTION}`);

  const options = {
    orderId: id,
    image: settings.placeholderImage,
    priorityClass: settings.placeholderPriorityClass,
    activeDeadlineSeconds: Math.min(Math.ceil(timeoutMs / 1000) + OUTLIVES_STEP_SECONDS, 2 ** 31 - 1),
    namespace: workload.namespace,
    joinsRunningPods: podSets.some(({ name, count }) =>
      workload.podSets.some((whole) => whole.name === name && whole.count > count),
    ),
  };
  const building = podSets.map(async (podSet, index) => {
    const volumeTerms = await refusable(PODS.kind, `${id}-${index}-0`, volumeTermsOf(job, podSet));
    return placeholderSpec(podSets, index, { ...options, volumeTerms });
  });
  const pods = await Promise.all(building).catch((error: unknown) => {
    throw error instanceof CannotStandIn ? refusal(error.message) : error;
  });
  const preempts = podSets.every(
    ({ template: { spec } }) => spec?.preemptionPolicy !== 'Never' && (spec?.priority ?? 0) > priority,
  );
  const particulars = { namespace: workload.namespace, counts, preempts, needs: needsDigest(podSets) };
  const draft = (name: string, podSet: number): Draft => {
    const annotations = {
      ...DO_NOT_DISRUPT,
      ...write.annotations,
      ...stampAnnotation(write.stamp, controller, name, particulars),
    };
    const metadata = { namespace: settings.placeholderNamespace, name, labels: pods[podSet]?.labels, annotations };
    return { metadata, spec: pods[podSet]?.spec };
  };
  return { id, particulars, specs: pods.map(({ spec }) => spec), draft };
}
