/** What a gang tells its check: how far it has come, and why it has come no further. */
import { NO_CAPACITY, domainName } from '../../../machines/rules/text.ts';
import type { Answer, Colocation, Ending } from '../../../machines/rules/view.ts';
import { partsOf, sliceIn } from '../../pods/slices.ts';
import type { Alarm } from './alarm.ts';
import type { GangFacts } from './facts.ts';
import { partIn, type Gang, type Setback } from './gang.ts';
import type { Nodes } from './nodes.ts';
import type { Placeholder } from './placeholder.ts';
import type { Prospect, Work } from './work.ts';

/** How long a gang whose placeholders all have nodes may take to be accepted, and to be next to start. */
const DUE_WITHIN_MS = 60_000;
const CLAIMS_NOTE = 'Karpenter makes no node for a pod with device claims, unless it is set not to ignore them';

/** A large gang meets more bad nodes by chance. Each is kept in every later stamp, so there is a limit. */
const mostBadNodes = ({ size }: Gang): number => Math.min(16, Math.max(3, Math.ceil(size / 10)));
const describe = ({ node, fault }: Setback): string => `node "${node}" ${fault}`;

/** A check's message can be read by all who can read the Workload, so it names no job of another namespace. */
function waitingFor(job: string, { particulars }: Gang): string {
  const [namespace, name] = job.split('/');
  return `it waits for ${namespace === particulars.namespace ? `job "${name}"` : 'a job of another namespace'}, which is ahead of it`;
}

/** The order's domains, with those that it left open filled in from its nodes. */
export function domainsOf({ stamp }: Gang, bound: readonly Placeholder[], nodes: Nodes): Colocation[] | undefined {
  const parts = partsOf(stamp);
  return stamp.terms?.domains?.map((colocation) => {
    const found = (slice: number): string | null => {
      const pod = bound.find(({ name }) =>
        parts.some((part, index) => index === partIn(name) && sliceIn(colocation, part) === slice),
      );
      return nodes.byName.get(pod?.node ?? '')?.labels?.[colocation.key] ?? null;
    };
    return { ...colocation, values: colocation.values.map((value, slice) => value ?? found(slice)) };
  });
}

function shortIn(gang: Gang, placed: readonly Placeholder[], domains = gang.stamp.terms?.domains): string | undefined {
  const [colocation] = domains ?? [];
  if (!colocation) return undefined;
  const names = new Set(placed.map(({ name }) => name));
  const part = partsOf(gang.stamp)[gang.slots().find(({ name }) => !names.has(name))?.part ?? -1];
  const value = part && colocation.values[sliceIn(colocation, part) ?? -1];
  return value ? domainName(colocation.key, value) : undefined;
}

/** A refusal counts once nothing is on its way, and a further round of the autoscaler has brought nothing. */
function causesOf({ remarks, bound }: GangFacts, roundMs: number, alarm: Alarm): Ending[] | undefined {
  const [refusal] = remarks.filter(({ isPromise }) => !isPromise).sort((a, b) => a.since - b.since);
  if (!refusal) return undefined;
  const { reason, message, since } = refusal;
  if (!alarm.hasPassed(Math.max(since, ...bound.map(({ boundAt = 0 }) => boundAt)) + roundMs)) return undefined;
  return [
    { reason: NO_CAPACITY, message },
    { reason, message },
  ];
}

/** What the scheduler or the autoscaler says of the placeholders that have no node. */
function hindranceOf(gang: Gang, { remarks, bound, proof }: GangFacts): string | undefined {
  const unscheduled = gang.live().find((pod) => pod.unscheduled && !pod.pinnedTo)?.unscheduled;
  if (unscheduled?.gated) return unscheduled.message;
  const remark = remarks.find(({ isPromise }) => !isPromise) ?? remarks[0];
  if (remark) return remark.message;
  if (unscheduled) return gang.particulars.claims ? `${CLAIMS_NOTE}; ${unscheduled.message}` : unscheduled.message;
  const unaccepted =
    bound.length === gang.size && !proof.doubt ? bound.find(({ isAccepted }) => !isAccepted) : undefined;
  return unaccepted && `node "${unaccepted.node}" has yet to start its placeholder`;
}

export function answerOf(
  gang: Gang,
  facts: GangFacts,
  { standing, handOver }: Prospect,
  work: Work,
  { nodes, roundMs }: { nodes: Nodes; roundMs: number },
  alarm: Alarm,
): Answer {
  const { job, proof, bound, contender } = facts;
  const placed = proof.counted.filter(({ name }) => !standing.yields.has(name));
  const isWhole = placed.length === gang.size;
  // The job's pods follow Ready at once, so what steers them must be in place before it.
  const isPrepared =
    handOver.after === undefined && work.toCover.length + work.toUncover.length + work.toMark.length === 0;
  if (job.status === 'admitted' || (isWhole && (isPrepared || job.status !== 'waiting'))) {
    const madeAts =
      job.status === 'waiting' ? placed.map(({ node = '' }) => nodes.byName.get(node)?.createdAt ?? 0) : [];
    const newestNodeAt = madeAts.length > 0 ? Math.max(...madeAts) : undefined;
    return { kind: 'arrived', reason: 'Placed', message: `${gang.size} of ${gang.size} placed`, newestNodeAt };
  }

  const bad = [...gang.setbacks.values()].filter(
    ({ node, fault }) => fault !== undefined && !placed.some((pod) => pod.node === node),
  );
  if (!isWhole && bad.length >= mostBadNodes(gang))
    return {
      kind: 'failed',
      reason: 'BadNodes',
      message: `${bad.length} nodes were of no use: ${bad.slice(-3).map(describe).join('; ')}`,
    };

  const waitsFor = isWhole ? handOver.after : standing.waitsFor;
  const fault = bad.findLast(({ node }) => contender.shunned.has(node));
  const reasons = [
    proof.doubt ?? (fault && describe(fault)),
    waitsFor && waitingFor(waitsFor, gang),
    hindranceOf(gang, facts),
  ];
  const isDue = bound.length === gang.size && standing.yields.size === 0 && proof.doubt === undefined;
  const isRefused = standing.isWithheld || contender.members.some((member) => member.isRefused);
  const lacksRoom = isRefused && standing.pins.size === 0;
  const stalled = lacksRoom && !standing.awaitsNodes;
  const causes = stalled ? causesOf(facts, roundMs, alarm) : undefined;
  return {
    kind: 'waiting',
    reason: '',
    message: [`${placed.length} of ${gang.size} placed`, ...reasons].filter(Boolean).join('; '),
    placedShare: placed.length / gang.size,
    causes,
    dueBy: isDue ? Math.max(...bound.map(({ boundAt = 0 }) => boundAt)) + DUE_WITHIN_MS : undefined,
    lacksRoom,
    bootingSince: lacksRoom ? standing.bootingSince : undefined,
    stalled,
    // Only a refusal shows that the domain which the autoscaler chose is what holds the gang up.
    shortIn: shortIn(gang, placed, causes && domainsOf(gang, bound, nodes)),
    waitsFor,
  };
}
