/** The node affinity that steers Kueue to a flavor, and the annotation that says what was added. Format version 1. */
import { isDeepStrictEqual } from 'node:util';
import type { V1NodeSelectorTerm } from '@kubernetes/client-node';
import { z } from 'zod';
import type { Steering } from '../../machines/rules/view.ts';
import { readJson } from '../util/json.ts';
import type { PodSet, Workload } from './objects.ts';

/** Apart from the progress, which starts afresh after a deactivation. It changes only together with the pod sets. */
export const STEERING_ANNOTATION = 'kueue-usher.dev/steering';

const podSetNames = z.array(z.string().max(63)).max(64);
const rule = z.object({
  key: z.string().regex(/^[\w./-]{1,317}$/),
  operator: z.literal('NotIn'),
  values: z.array(z.string().regex(/^[\w.-]{0,63}$/)).length(1),
});
export const steeringSchema = z.object({ podSets: podSetNames, avoids: z.array(rule).min(1).max(512) });
/** `bare` are the pod sets that had no required node affinity of their own. */
const recordSchema = steeringSchema.extend({ v: z.literal(1), bare: podSetNames });

const recordOf = ({ metadata }: Workload): z.infer<typeof recordSchema> | undefined =>
  readJson(recordSchema, metadata.annotations?.[STEERING_ANNOTATION]);

function termsOf({ template }: PodSet): V1NodeSelectorTerm[] {
  return template.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
}

/** Undefined for an object with no value in it, so that nothing empty is left behind. */
function unlessEmpty<T extends object>(object: T): T | undefined {
  return Object.values(object).some((value) => value !== undefined) ? object : undefined;
}

function withTerms(podSet: PodSet, nodeSelectorTerms: V1NodeSelectorTerm[]): PodSet {
  const { spec = { containers: [] } } = podSet.template;
  const nodeAffinity = unlessEmpty({
    ...spec.affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: nodeSelectorTerms.length > 0 ? { nodeSelectorTerms } : undefined,
  });
  const affinity = unlessEmpty({ ...spec.affinity, nodeAffinity });
  return { ...podSet, template: { ...podSet.template, spec: { ...spec, affinity } } };
}

function isSteered(podSet: PodSet, { podSets, avoids }: Steering): boolean {
  const endsWithRules = ({ matchExpressions = [] }: V1NodeSelectorTerm): boolean =>
    isDeepStrictEqual(matchExpressions.slice(-avoids.length), avoids);
  return podSets.includes(podSet.name) && termsOf(podSet).length > 0 && termsOf(podSet).every(endsWithRules);
}

/** It names only the pod sets that still have the rules. Kueue replaces the pod sets when a suspended job is edited. */
export function readSteering(workload: Workload): Steering | undefined {
  const record = recordOf(workload);
  if (!record) return undefined;
  const steered = workload.spec?.podSets?.filter((podSet) => isSteered(podSet, record)).map(({ name }) => name) ?? [];
  return { podSets: record.podSets.filter((name) => steered.includes(name)), avoids: record.avoids };
}

/** The pod sets as the job made them. */
export function ownPodSets(workload: Workload): PodSet[] {
  const [podSets, record] = [workload.spec?.podSets ?? [], recordOf(workload)];
  if (!record) return podSets;
  return podSets.map((podSet) => {
    if (!isSteered(podSet, record)) return podSet;
    const terms = termsOf(podSet).map(({ matchExpressions = [], ...term }) => {
      const own = matchExpressions.slice(0, -record.avoids.length);
      return own.length > 0 ? { ...term, matchExpressions: own } : term;
    });
    return withTerms(podSet, record.bare.includes(podSet.name) ? [] : terms);
  });
}

/** A merge patch. Kueue takes a flavor that meets any one term, so the rules go into each. */
export function steeringPatch(workload: Workload, steering?: Steering): { metadata: object; spec: object } {
  const own = ownPodSets(workload);
  const chosen = own.filter(({ name }) => steering?.podSets.includes(name));
  const bare = chosen.filter((podSet) => termsOf(podSet).length === 0).map(({ name }) => name);
  const podSets = own.map((podSet) => {
    if (!steering || !chosen.includes(podSet)) return podSet;
    const terms = bare.includes(podSet.name) ? [{}] : termsOf(podSet);
    const withRules = (term: V1NodeSelectorTerm): V1NodeSelectorTerm => ({
      ...term,
      matchExpressions: [...(term.matchExpressions ?? []), ...steering.avoids],
    });
    return withTerms(podSet, terms.map(withRules));
  });
  const text = steering ? JSON.stringify({ v: 1, ...steering, bare }) : null;
  return { metadata: { annotations: { [STEERING_ANNOTATION]: text } }, spec: { podSets } };
}
