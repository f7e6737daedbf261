/** The pods that an order needs, or the reason why placeholders cannot stand for it. */
import type { V1OwnerReference, V1PodSpec, V1PriorityClass } from '@kubernetes/client-node';
import { followValue } from '../../../machines/rules/pod-set-updates.ts';
import type { FlavorView, Strings } from '../../../machines/rules/view.ts';
import type { Draft } from '../../kube/client.ts';
import { PODS } from '../../kube/resources.ts';
import { stampAnnotation } from '../../kueue/stamp.ts';
import { partsOf } from '../../pods/slices.ts';
import { UNCONSTRAINED_ANNOTATION, needsDigest } from '../../pods/templates.ts';
import type { OrderJob } from '../provider.ts';
import { CannotOrder, refusable } from '../refusal.ts';
import { claimedBy } from './devices.ts';
import { orderIdOf, type Particulars, type Slot } from './gang.ts';
import { ORDER_LABEL } from './labels.ts';
import { OUTLIVES_SECONDS } from './lease.ts';
import { hasKnownScheduler, placeholderSpec, type PlaceholderOptions } from './pod.ts';
import { MOST_PODS, PLACEHOLDER_PRIORITY, priorityClassesOf, type PlaceholderSettings } from './settings.ts';
import { pinned, shapeOf, type Shape } from './shape.ts';
import { volumeReachesOf } from './volumes.ts';

export interface Installation {
  readonly settings: PlaceholderSettings;
  readonly controllerName: string;
  readonly priorityClasses: ReadonlyMap<string, V1PriorityClass>;
}

export interface Drafts {
  readonly id: string;
  readonly particulars: Particulars;
  /** By part. */
  readonly shapes: readonly Shape[];
  readonly claimTemplates: readonly Draft[];
  readonly draft: (slot: Slot, particulars: Particulars, owners: V1OwnerReference[]) => Draft;
}

/** Half a gang must not be consolidated away. */
export function keepingAnnotations({ placeholderSafeToEvictAnnotation }: PlaceholderSettings): Strings {
  return {
    'karpenter.sh/do-not-disrupt': 'true',
    ...(placeholderSafeToEvictAnnotation === 'on' && { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' }),
  };
}

/** A placeholder preempts only what the job's own pods could. The scheduler preempts for no claimed device. */
function preemptionOf(
  specs: readonly V1PodSpec[],
  claims: boolean,
  { settings, priorityClasses }: Installation,
): Pick<Particulars, 'preempts' | 'outranks'> {
  const { plain, ahead } = priorityClassesOf(settings);
  const isAbove = (priority = Infinity): boolean =>
    !claims &&
    specs.every(
      (spec) => hasKnownScheduler(spec) && spec.preemptionPolicy !== 'Never' && (spec.priority ?? 0) > priority,
    );
  return {
    preempts: isAbove(priorityClasses.get(plain)?.value ?? PLACEHOLDER_PRIORITY),
    outranks: isAbove(priorityClasses.get(ahead)?.value),
  };
}

interface Needs extends Pick<PlaceholderOptions, 'reaches' | 'topologyLevels' | 'resourceClaims'> {
  readonly claimTemplates: readonly Draft[];
  readonly isInTopology: boolean;
}

/** What a pod set needs that is not in its template. Its slices share it. */
async function needsOf(job: OrderJob, podSet: string, namespace: string): Promise<Needs> {
  const { workload, write, podSets } = job;
  const [id, index] = [orderIdOf(write.stamp), podSets.findIndex(({ name }) => name === podSet)];
  const spec = podSets[index]?.template.spec ?? { containers: [] };
  const reading = Promise.all([volumeReachesOf(job, podSet, spec), claimedBy(job, podSet, spec)]);
  const [volumes, { copies, reaches }] = await refusable(PODS.kind, `${id}-${index}-0`, reading);
  const assigned = workload.podSets.find(({ name }) => name === podSet)?.flavors;
  const topologies = write.flavors.filter(
    ({ name, topologyAware }: FlavorView) => topologyAware && assigned?.includes(name),
  );
  const claimTemplates = copies.map((devices, n) => ({
    metadata: { namespace, name: `${id}-${index}-claim${n}`, labels: { [ORDER_LABEL]: id } },
    spec: { spec: { devices } },
  }));
  return {
    reaches: [...volumes, ...reaches],
    isInTopology: topologies.length > 0,
    topologyLevels: topologies.flatMap(({ topologyLevels = [] }) => topologyLevels),
    claimTemplates,
    resourceClaims: claimTemplates.map(({ metadata }, n) => ({
      name: `claim${n}`,
      resourceClaimTemplateName: metadata.name,
    })),
  };
}

export async function draftsFor(job: OrderJob, installation: Installation): Promise<Drafts> {
  const { workload, write, podSets, timeoutMs = 0 } = job;
  const { settings, controllerName, priorityClasses } = installation;
  const { placeholderNamespace: namespace } = settings;
  const id = orderIdOf(write.stamp);
  const counts = podSets.map(({ count }) => count);
  const size = counts.reduce((sum, count) => sum + count, 0);
  if (size > MOST_PODS)
    throw new CannotOrder(
      `the job has ${size} pods, and an order holds at most ${MOST_PODS} placeholders; split the job`,
    );

  const wholeOf = partsOf(write.stamp).map(({ podSet }) => podSet);
  const needs = new Map(
    await Promise.all(write.stamp.podSets.map(async (name) => [name, await needsOf(job, name, namespace)] as const)),
  );
  const claimTemplates = [...needs.values()].flatMap((each) => each.claimTemplates);
  const claims = claimTemplates.length > 0;
  const preemption = preemptionOf(
    podSets.flatMap(({ template }) => template.spec ?? []),
    claims,
    installation,
  );
  const classes = priorityClassesOf(settings);
  const orderedOf = (name: string): number =>
    counts.reduce((sum, count, part) => sum + (wholeOf[part] === name ? count : 0), 0);
  const options: PlaceholderOptions = {
    orderId: id,
    image: settings.placeholderImage,
    priorityClass: preemption.preempts && priorityClasses.has(classes.preempting) ? classes.preempting : classes.plain,
    namespace: workload.namespace,
    schedulers: write.stamp.terms?.shaping?.allow?.schedulers,
    followedAs: workload.podSets.map((_, index) => followValue(workload, index)),
    joinsRunningPods: workload.podSets.some(({ name, count }) => needs.has(name) && count > orderedOf(name)),
  };
  const pods = podSets.map((_, part) =>
    placeholderSpec(podSets, part, { ...options, ...needs.get(wholeOf[part] ?? '') }),
  );

  const draft: Drafts['draft'] = ({ name, part }, particulars, ownerReferences) => {
    const { labels, spec: plain = { containers: [] } } = pods[part] ?? {};
    const { pinnedTo, outranks } = particulars;
    const spec = pinnedTo
      ? { ...pinned(plain, pinnedTo), ...(outranks && { priorityClassName: classes.ahead }) }
      : plain;
    const annotations = {
      ...keepingAnnotations(settings),
      // Kueue does not count such a pod against its node, and so can place the job there.
      ...(needs.get(wholeOf[part] ?? '')?.isInTopology && { [UNCONSTRAINED_ANNOTATION]: 'true' }),
      ...write.annotations,
      ...stampAnnotation(write.stamp, controllerName, name, particulars),
    };
    // With no lease, only a deadline keeps GPUs from being held for ever without usher.
    const activeDeadlineSeconds =
      ownerReferences.length > 0
        ? undefined
        : Math.min(Math.ceil(timeoutMs / 1000) + OUTLIVES_SECONDS.least, 2 ** 31 - 1);
    return {
      metadata: { namespace, name, labels, annotations, ownerReferences },
      spec: { ...spec, activeDeadlineSeconds },
    };
  };
  const particulars = {
    namespace: workload.namespace,
    counts,
    ...preemption,
    claims: claims || undefined,
    needs: needsDigest(podSets),
  };
  return { id, particulars, shapes: pods.map(({ spec, labels }) => shapeOf(spec, labels)), claimTemplates, draft };
}
