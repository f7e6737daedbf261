/** What must be created and deleted, for a gang to take the nodes that it may have and give up the rest. */
import type { Alarm } from './alarm.ts';
import type { GangFacts } from './facts.ts';
import { budgetName, markerName, partIn, type Gang, type Slot } from './gang.ts';
import type { HandOver } from './hand-over.ts';
import { surplusOf } from './holdings.ts';
import type { Nodes } from './nodes.ts';
import type { Placeholder } from './placeholder.ts';
import type { Standing } from './pool.ts';

/** What the other gangs of its pool mean for one gang. */
export interface Prospect {
  readonly standing: Standing;
  readonly handOver: HandOver;
  /** For a job whose pods cannot preempt: another gang has a placeholder that would take the room that it vacates. */
  readonly hasRival: boolean;
  /** A job that has just started is about to free a node, which can replace one that this gang has lost. */
  readonly mayGetLeftover: boolean;
}

export interface Work {
  readonly toCreate: readonly (Slot & { readonly pinnedTo?: string })[];
  readonly toDelete: readonly Placeholder[];
  /** Parts. */
  readonly toCover: readonly number[];
  /** The names of budgets. */
  readonly toUncover: readonly string[];
  /** Nodes. */
  readonly toMark: readonly string[];
  /** The names of markers. */
  readonly toUnmark: readonly string[];
}

/** How long to wait for another worker to withdraw its gang's placeholders. */
const WITHDRAW_MS = 3_000;
/** How long a gang waits for the node that a starting job leaves over, before it orders a new one. */
export const LEFTOVER_WITHIN_MS = 15_000;

/** One placeholder goes for each pod that gets a node. A pod that cannot preempt needs that done first. */
function handedOver(gang: Gang, { job, holdings }: GangFacts, { hasRival }: Prospect, alarm: Alarm): Placeholder[] {
  const unbound = gang.live().filter(({ node }) => !node);
  const released = holdings.flatMap((holding) => {
    const { lacking, waiting, expected } = holding.podSet;
    const isHeldUp = hasRival && expected !== undefined && !alarm.hasPassed(expected.since + WITHDRAW_MS);
    if (gang.particulars.preempts || isHeldUp) return surplusOf(holding);
    return surplusOf(holding, job.isFollowed ? lacking - waiting : 0);
  });
  return [...unbound, ...released];
}

/** A pod's node affinity cannot be changed, so one that must go elsewhere is made again. */
function misplaced(gang: Gang, { pins, leaves, isWithheld }: Standing): Placeholder[] {
  return gang
    .live()
    .filter(({ name, node, pinnedTo }) =>
      node ? leaves.has(name) || pins.has(name) : isWithheld || pins.get(name) !== pinnedTo,
    );
}

function missing(
  gang: Gang,
  { proof }: GangFacts,
  { standing, mayGetLeftover }: Prospect,
  alarm: Alarm,
): Work['toCreate'] {
  const awaitsLeftover = mayGetLeftover && !alarm.hasPassed(gang.preemptedAt + LEFTOVER_WITHIN_MS);
  if (standing.isWithheld || proof.isShaken || awaitsLeftover) return [];
  const slots = gang.slots().filter(({ name }) => !gang.pods.has(name) && !gang.expected.has(name));
  return slots.map((slot) => ({ ...slot, pinnedTo: standing.pins.get(slot.name) }));
}

function budgetWork(gang: Gang, { bound }: GangFacts, { uncovered }: HandOver): Pick<Work, 'toCover' | 'toUncover'> {
  const held = new Set(bound.map(({ name }) => partIn(name)));
  const isWanting = (name: string): boolean => !gang.budgets.has(name) && !gang.refused.has(name);
  return {
    toCover: [...held].filter((part) => !uncovered.includes(part) && isWanting(budgetName(gang.id, part))),
    toUncover: uncovered.map((part) => budgetName(gang.id, part)).filter((name) => gang.budgets.has(name)),
  };
}

/** A gang that still lacks nodes tries a bad one again after a while. The job's own pods never do. */
function markerWork(
  gang: Gang,
  { proof, contender, holder }: GangFacts,
  nodes: Nodes,
): Pick<Work, 'toMark' | 'toUnmark'> {
  const serves = (node: string): boolean => proof.counted.some((pod) => pod.node === node);
  const bad = [...gang.setbacks.values()].flatMap(({ node, fault }) =>
    fault !== undefined &&
    nodes.byName.has(node) &&
    !serves(node) &&
    (holder !== undefined || contender.shunned.has(node))
      ? node
      : [],
  );
  const isWanting = (name: string): boolean => !gang.markers.has(name) && !gang.refused.has(name);
  return {
    toMark: bad.filter((node) => isWanting(markerName(gang.id, node))),
    toUnmark: [...gang.markers].flatMap(([name, node]) => (bad.includes(node) ? [] : name)),
  };
}

/** kube-scheduler 1.34 misses that a marker has gone (kubernetes#134393), and looks again only after five minutes. */
function overlooked(gang: Gang, toUnmark: readonly string[], nodes: Nodes): Placeholder[] {
  const opensNode = toUnmark.some((name) => nodes.byName.has(gang.markers.get(name) ?? ''));
  return opensNode ? gang.live().filter(({ node }) => !node) : [];
}

export const NO_WORK: Work = { toCreate: [], toDelete: [], toCover: [], toUncover: [], toMark: [], toUnmark: [] };

export function workFor(
  gang: Gang,
  facts: GangFacts,
  prospect: Prospect,
  cluster: { nodes: Nodes; hasBudgets: boolean },
  alarm: Alarm,
): Work {
  const { status } = facts.job;
  if (status === 'over') return NO_WORK;
  const isWaiting = status === 'waiting';
  const markers = markerWork(gang, facts, cluster.nodes);
  const unwanted =
    status === 'admitted'
      ? handedOver(gang, facts, prospect, alarm)
      : isWaiting
        ? [...misplaced(gang, prospect.standing), ...overlooked(gang, markers.toUnmark, cluster.nodes)]
        : [];
  return {
    ...NO_WORK,
    toCreate: isWaiting ? missing(gang, facts, prospect, alarm) : [],
    toDelete: [...new Set([...facts.proof.doomed, ...unwanted])],
    ...(cluster.hasBudgets && budgetWork(gang, facts, prospect.handOver)),
    ...markers,
  };
}
