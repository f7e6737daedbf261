/** Tolerations, by the taints that they let a pod past. */
import type { V1Taint, V1Toleration } from '@kubernetes/client-node';
import { asSet } from './selectors.ts';

/** An absent key, value or effect stands for any. */
interface Reach {
  readonly key: string | undefined;
  readonly value: string | undefined;
  readonly effect: string | undefined;
}

const PARTS = ['key', 'value', 'effect'] as const;

const reachOf = ({ key, operator, value, effect }: V1Toleration): Reach => ({
  key: key || undefined,
  value: operator === 'Exists' ? undefined : (value ?? ''),
  effect: effect || undefined,
});

const tolerationFor = ({ key, value, effect }: Reach): V1Toleration => ({
  ...(key && { key }),
  operator: value === undefined ? 'Exists' : 'Equal',
  ...(value && { value }),
  ...(effect && { effect }),
});

/** Whether `wide` tolerates every taint that `narrow` does. */
export function covers(wide: V1Toleration, narrow: V1Toleration): boolean {
  const [outer, inner] = [reachOf(wide), reachOf(narrow)];
  return PARTS.every((part) => outer[part] === undefined || outer[part] === inner[part]);
}

export const tolerates = (tolerations: readonly V1Toleration[], { key, value, effect }: V1Taint): boolean =>
  tolerations.some((toleration) => covers(toleration, { key, value, effect }));

/** The shortest list that tolerates the same taints, in one spelling. How long a pod may stay is no part of it. */
export function simplest(tolerations: readonly V1Toleration[]): V1Toleration[] {
  const all = asSet(tolerations.map((toleration) => tolerationFor(reachOf(toleration))));
  return all.filter((toleration) => !all.some((other) => other !== toleration && covers(other, toleration)));
}

/** Tolerates the taints that both lists tolerate. */
export function sharedTolerations(first: readonly V1Toleration[], second: readonly V1Toleration[]): V1Toleration[] {
  const overlaps = first.flatMap((a) =>
    second.flatMap((b) => {
      const [x, y] = [reachOf(a), reachOf(b)];
      const overlap = tolerationFor({ key: x.key ?? y.key, value: x.value ?? y.value, effect: x.effect ?? y.effect });
      return covers(b, overlap) ? overlap : [];
    }),
  );
  return simplest(overlaps);
}
