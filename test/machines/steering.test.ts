/** The node affinity that steers Kueue goes in and comes out exactly. */
import { describe, expect, test } from 'vitest';
import type { Workload } from '../../src/kueue/objects.ts';
import { ownPodSets, readSteering, steeringPatch } from '../../src/kueue/steering.ts';
import { podSet } from '../../tools/sandbox/builders.ts';

const rule = (value: string) => ({ key: 'pool', operator: 'NotIn', values: [value] });
const required = (...nodeSelectorTerms: object[]) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
});
const stored = (value: unknown) => JSON.parse(JSON.stringify(value));
const patched = (workload: Workload, ...avoids: ReturnType<typeof rule>[]): Workload =>
  stored(steeringPatch(workload, avoids.length > 0 ? { podSets: ['workers'], avoids } : undefined));

describe.for([
  ['no affinity', undefined],
  ['only a rule about pods', { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [] } }],
  [
    'two terms',
    required(
      { matchExpressions: [rule('old')] },
      { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] },
    ),
  ],
  ['the same rule of its own', required({ matchExpressions: [rule('spot')] })],
] as const)('a pod set with %s', ([, affinity]) => {
  const podSets = stored([podSet('launcher'), podSet('workers', 4, undefined, { affinity } as object)]);
  const original = { metadata: {}, spec: { podSets } } as Workload;
  const steered = patched(patched(original, rule('reserved')), rule('reserved'), rule('spot'));

  test('is steered in each of its terms, and other pod sets are not', () => {
    expect(readSteering(steered)).toEqual({ podSets: ['workers'], avoids: [rule('reserved'), rule('spot')] });
    expect(steered.spec!.podSets![0]).toEqual(podSets[0]);
  });

  test('is read, and put back, as the job made it', () => {
    expect(stored(ownPodSets(steered))).toStrictEqual(podSets);
    expect(patched(steered)).toStrictEqual({
      metadata: { annotations: { 'kueue-usher.dev/steering': null } },
      spec: { podSets },
    });
  });

  test('is left alone, and counts as not steered, once Kueue has replaced it', () => {
    const replaced = { ...steered, spec: { podSets } };
    expect([ownPodSets(replaced), readSteering(replaced)?.podSets]).toEqual([podSets, []]);
  });
});
