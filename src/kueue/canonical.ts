/** Comparing pod templates by what they mean. */
import { hash } from 'node:crypto';
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';

const DECIMAL: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, '': 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** One spelling for each value: `1000m` and `1` both give `1e0`. */
export function quantityValue(quantity: string | number): string {
  const match = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]?))$/.exec(String(quantity));
  if (!match) return String(quantity);
  const [, sign, whole = '', fraction = '', binary, exponent, suffix = ''] = match;
  const scale = binary ? 1024n ** BigInt('KMGTPE'.indexOf(binary) + 1) : 1n;
  const digits = (BigInt(whole + fraction) * scale).toString();
  const significant = digits.replace(/0+$/, '');
  if (!significant) return '0';
  const power = Number(exponent ?? DECIMAL[suffix]) - fraction.length + digits.length - significant.length;
  return `${sign === '-' ? '-' : ''}${significant}e${power}`;
}

const QUANTITY_MAPS = new Set(['requests', 'limits', 'overhead']);
/** Go's round trips add and drop these when empty. Elsewhere empty can differ from absent, as for a label selector. */
const SAME_WHEN_EMPTY = new Set([
  'metadata',
  'labels',
  'annotations',
  'resources',
  'requests',
  'limits',
  'nodeSelector',
  'affinity',
]);

function canonical(value: unknown, field = ''): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => canonical(item) ?? {}) : undefined;
  if (typeof value !== 'object' || value === null) return value ?? undefined;
  const entries: [string, unknown][] = [];
  for (const name of Object.keys(value).sort()) {
    const child = (value as Record<string, unknown>)[name];
    const plain = QUANTITY_MAPS.has(field) ? quantityValue(child as string) : canonical(child, name);
    if (plain !== undefined) entries.push([name, plain]);
  }
  return entries.length === 0 && SAME_WHEN_EMPTY.has(field) ? undefined : entries;
}

export function digest(value: unknown, length = 16): string {
  return hash('sha256', JSON.stringify(canonical(value) ?? null)).slice(0, length);
}

/** What decides which machines a pod needs. A sidecar's resources add up differently from an init container's. */
export function schedulingRequirements(spec: V1PodSpec | undefined): object {
  const needs = ({ resources, restartPolicy }: V1Container): object => ({ resources, restartPolicy });
  return {
    containers: spec?.containers?.map(needs),
    initContainers: spec?.initContainers?.map(needs),
    resources: spec?.resources,
    overhead: spec?.overhead,
    runtimeClassName: spec?.runtimeClassName,
    nodeSelector: spec?.nodeSelector,
    tolerations: spec?.tolerations,
    affinity: spec?.affinity,
    resourceClaims: spec?.resourceClaims,
  };
}
