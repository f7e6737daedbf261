/** A gang as an order: how far it has come, and what is to be done to it. */
import type { Answer } from '../../../machines/rules/view.ts';
import { digest } from '../../kueue/canonical.ts';
import { PLACED_ANNOTATION } from '../../kueue/stamp.ts';
import type { StoredOrder } from '../provider.ts';
import { WITHDRAW_MS, handOverGraceMs, holdsBack, type Standing } from './claims.ts';
import type { Gang, Placeholder } from './gang.ts';
import type { Nodes } from './nodes.ts';
import { ORDER_LABEL } from './pod.ts';
import { PLACEHOLDERS } from './settings.ts';
import type { Said } from './words.ts';

/** The watch of nodes may be behind the watch of pods, and a new node may lose a taint only after it is Ready. */
export const NODE_DOUBT_MS = 2_000;

export interface Reading {
  readonly placed: readonly Placeholder[];
  readonly toDelete: readonly Placeholder[];
  readonly toCreate: readonly { name: string; podSet: number }[];
  readonly standing: Standing;
  /** Time alone may change it. */
  readonly unsettled: boolean;
}

export function readGang(gang: Gang, nodes: Nodes, standing: Standing, now: number): Reading {
  const [placed, toDelete]: [Placeholder[], Placeholder[]] = [[], []];
  let unsettled = gang.expected.size > 0 || standing.awaitsLeftover;
  for (const pod of gang.pods.values()) {
    const { uid, node, shape, boundSeen = 0 } = pod;
    if (pod.deleting) continue;
    if (pod.ended || standing.giving.has(uid) || (!node && standing.withheld)) toDelete.push(pod);
    else if (!node || standing.doubtful.has(uid)) continue;
    else if (nodes.allows(node, shape)) placed.push(pod);
    else if (now - Math.max(boundSeen, nodes.byName.get(node)?.changedSeen ?? 0) >= NODE_DOUBT_MS) toDelete.push(pod);
    else unsettled = true;
  }
  return { placed, toDelete, toCreate: holdsBack(standing) ? [] : gang.missing(), standing, unsettled };
}

export function answerOf(gang: Gang, { placed, standing }: Reading, words: Said | undefined): Answer {
  const count = `${placed.length} of ${gang.size} placed`;
  if (placed.length === gang.size) return { kind: 'arrived', reason: 'Placed', message: count };
  const unscheduled = gang.live().find((pod) => pod.unscheduled)?.unscheduled;
  const cause = standing.withheld
    ? 'it has made way for a job ahead of it'
    : unscheduled?.gated
      ? unscheduled.message
      : (words?.message ?? unscheduled?.message);
  // Words about a pod that has since been bound, or has gone, must not end the step.
  const isRefused = words && gang.live().some(({ uid, node }) => uid === words.refuses && !node);
  return {
    kind: 'waiting',
    reason: '',
    causes: isRefused ? [{ reason: words.reason, message: words.message }] : undefined,
    message: cause ? `${count}; ${cause}` : count,
    placedShare: placed.length / gang.size,
  };
}

export function orderOf(
  gang: Gang,
  reading: Reading,
  answer: Answer,
  createdAt: number,
  namespace: string,
): StoredOrder {
  const { id, stamp, particulars } = gang;
  const { placed, toDelete, toCreate, standing } = reading;
  const work = [...toDelete.map(({ uid }) => uid), ...toCreate.map(({ name }) => name)];
  const arrivedAt =
    answer.kind === 'arrived' ? Math.max(...placed.map(({ boundAt = createdAt }) => boundAt)) : undefined;
  // Pods that cannot preempt need their placeholders deleted, as soon as rivals have withdrawn their own.
  const makeRoomMs = standing.clear ? 0 : WITHDRAW_MS;
  return {
    name: id,
    uid: id,
    deleting: false,
    stamp,
    provider: PLACEHOLDERS,
    kind: 'placeholder gang',
    whereabouts: `pods -l ${ORDER_LABEL}=${id} -n ${namespace}`,
    resourceVersion: digest([answer.kind, answer.message, work.length]),
    createdAt,
    terms: stamp.terms ?? { providers: [PLACEHOLDERS], className: PLACEHOLDERS, parameters: {} },
    templates: [],
    needs: particulars.needs,
    answer,
    arrivedAt,
    annotations: { [PLACED_ANNOTATION]: id },
    details: {},
    upkeep: work.length > 0 ? { id: digest([work, gang.remakes]), grows: toDelete.length === 0 } : undefined,
    handOverMs: particulars.preempts ? handOverGraceMs(gang) : makeRoomMs,
  };
}
