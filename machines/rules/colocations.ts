/** Which of an order's pods must share a domain, such as a zone or a rack. */
import { contradictionOf, selectorsOn } from './contradictions.ts';
import { neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import { onlyPlaces } from './steps.ts';
import type { Colocation, PodSetView, Step, View } from './view.ts';

function ofStep(podSets: readonly PodSetView[], { shaping }: Step): Colocation[] {
  if (!shaping?.sameDomain) return [];
  const { key, per } = shaping.sameDomain;
  // A job that has no replicas, such as one group of a LeaderWorkerSet, is one slice.
  if (per !== 'Slice' || podSets.every(({ replicas }) => replicas === undefined))
    return [{ key, podSets: podSets.map(({ name }) => name), values: [null] }];
  return podSets.map(({ name, count, replicas = 1 }) => ({
    key,
    podSets: [name],
    exclusive: true,
    values: Array<null>(Math.min(replicas, count)).fill(null),
  }));
}

/** With no domain chosen yet. The step's come first. */
export function colocationsOf(view: View, step: Step): Colocation[] {
  const { colocations: own, topology } = view.workload;
  // Kueue has then picked the nodes already, and another domain would strand the pods.
  if ((!own && !step.shaping?.sameDomain) || topology === 'assigned') return [];
  const podSets = neededPodSets(view, step.config);
  // A request carries the job's own rules as they are, and never says where its nodes came.
  const followed = step.readyWhen === 'Placed' ? (own ?? []) : [];
  const stepKey = step.shaping?.sameDomain?.key;
  return [
    ...ofStep(podSets, step).filter((each) => each.podSets.length > 0),
    ...followed.filter((each) => each.key !== stepKey && podSets.some(({ name }) => each.podSets.includes(name))),
  ];
}

/** A request that waits in a cloud's queue is not moved from domain to domain unless the step asks for that. */
export function choosesDomains(step: Step): boolean {
  return step.shaping?.sameDomain !== undefined || onlyPlaces(step);
}

/** The values that the step and the job allow, in the order in which they are tried. Undefined allows any. */
export function listedValues(view: View, step: Step, { key, podSets: names }: Colocation): string[] | undefined {
  const podSets = view.workload.podSets.filter(({ name }) => names.includes(name));
  // An elastic job's new pods go where its others run.
  const running = Object.values(view.growth?.served ?? {}).flatMap(({ podSetUpdates }) => podSetUpdates);
  const selectors = [
    ...running.map(({ nodeSelector }) => nodeSelector),
    ...podSets.flatMap((podSet) => selectorsOn(view, podSet)).map(({ selector }) => selector),
    step.shaping?.nodeSelector,
  ];
  const fixed = selectors.map((selector) => entryOf(selector, key)).find((value) => value !== undefined);
  const { sameDomain } = step.shaping ?? {};
  const values =
    (sameDomain?.key === key ? sameDomain.values : undefined) ?? (fixed === undefined ? undefined : [fixed]);
  return values?.filter((value) => value === (fixed ?? value) && !contradictionOf(view, podSets, { [key]: value }));
}

/** Why the step's `sameDomain` can never serve this job, if it cannot. */
export function domainShortage(view: View, step: Step): string | undefined {
  const colocations = colocationsOf(view, step).filter(({ key }) => key === step.shaping?.sameDomain?.key);
  const needed = colocations.reduce((sum, { values }) => sum + values.length, 0);
  const listed = colocations.map((each) => listedValues(view, step, each));
  if (listed.includes(undefined)) return undefined;
  const usable = new Set(listed.flat()).size;
  if (usable >= needed && listed.every((values) => values?.length)) return undefined;
  return `its sameDomain lists ${usable} of the ${needed} values of ${colocations[0]?.key} that the job's selectors and slices need`;
}
