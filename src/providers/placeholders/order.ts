/** A gang as the order that its Workload's actor sees. */
import type { Answer, Colocation } from '../../../machines/rules/view.ts';
import { digest } from '../../kueue/canonical.ts';
import type { StoredOrder } from '../provider.ts';
import type { GangFacts } from './facts.ts';
import type { Gang } from './gang.ts';
import { graceMsOf } from './job-progress.ts';
import { ORDER_LABEL, PLACED_ANNOTATION } from './labels.ts';
import { PLACEHOLDERS } from './settings.ts';
import type { Work } from './work.ts';

/** How long placeholders wait for pods that a running job has not started. */
const LONGEST_HAND_OVER_MS = 86_400_000;

export interface Reading {
  readonly facts: GangFacts;
  readonly work: Work;
  readonly answer: Answer;
  readonly domains?: readonly Colocation[];
  readonly createdAt: number;
}

function handOverMsOf(gang: Gang, { job, bound }: GangFacts): number {
  const isDone = job.status === 'admitted' && bound.length === 0 && job.podSets.every(({ expected }) => !expected);
  return isDone ? 0 : job.isFollowed ? LONGEST_HAND_OVER_MS : graceMsOf(gang);
}

export function orderOf(
  gang: Gang,
  { facts, work, answer, domains, createdAt }: Reading,
  namespace: string,
): StoredOrder {
  const { id, stamp, losses } = gang;
  const { toCreate, toDelete, ...others } = work;
  const repairs = [
    ...toDelete.map(({ uid, resourceVersion }) => uid + resourceVersion),
    ...Object.values(others).flat(),
  ];
  const boundAts = facts.bound.map(({ boundAt = createdAt }) => boundAt);
  const arrivedAt = boundAts.length === gang.size ? Math.max(...boundAts) : (facts.job.readyAt ?? createdAt);
  return {
    name: id,
    uid: id,
    deleting: false,
    stamp,
    provider: PLACEHOLDERS,
    kind: 'placeholder gang',
    whereabouts: `pods -l ${ORDER_LABEL}=${id} -n ${namespace}`,
    resourceVersion: digest([answer.kind, answer.message, answer.dueBy, toCreate.length, repairs.length]),
    createdAt,
    terms: stamp.terms ?? { providers: [PLACEHOLDERS], className: PLACEHOLDERS, parameters: {} },
    templates: [],
    answer,
    arrivedAt: answer.kind === 'arrived' ? arrivedAt : undefined,
    annotations: { [PLACED_ANNOTATION]: id },
    details: {},
    domains,
    upkeep:
      toCreate.length > 0
        ? { id: digest([toCreate, losses]), grows: true, isBlameless: !gang.hasSuspectLoss }
        : undefined,
    repair: repairs.length > 0 ? { id: digest([repairs, others, losses]) } : undefined,
    handOverMs: handOverMsOf(gang, facts),
  };
}
