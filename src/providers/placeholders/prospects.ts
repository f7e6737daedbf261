/** Applies the rules for competing and for handing over to all the gangs of one pool. */
import { compete } from './competition.ts';
import type { GangFacts } from './facts.ts';
import { COVERED, handOvers } from './hand-over.ts';
import { UNCONTESTED, type Machine, type Standing } from './pool.ts';
import type { Prospect } from './work.ts';

export const ALONE: Prospect = { standing: UNCONTESTED, handOver: COVERED, hasRival: false, mayGetLeftover: false };

const isLeavingNodes = ({ job, holdings }: GangFacts): boolean =>
  job.status === 'admitted' &&
  holdings.some(({ podSet, held }) => held.length > Math.max(0, podSet.lacking - podSet.nominated));

/** In the order of `gangs`. */
export function prospectsOf(gangs: readonly GangFacts[], machines: readonly Machine[], now: number): Prospect[] {
  const standings = compete({ machines, gangs: gangs.map(({ contender }) => contender), now });
  const standingOf = ({ contender }: GangFacts): Standing => standings.get(contender.id) ?? UNCONTESTED;
  const holders = gangs.flatMap((facts) => (facts.holder && standingOf(facts).yields.size === 0 ? facts.holder : []));
  const decided = handOvers(holders, now);
  const hasRival = gangs.some(
    (facts) => standingOf(facts).isWithheld && facts.contender.members.some(({ exists, node }) => exists && !node),
  );
  const hasLeftover = gangs.some(isLeavingNodes);
  return gangs.map((facts) => {
    const { id, vacatesSince, members } = facts.contender;
    return {
      standing: standingOf(facts),
      handOver: decided.get(id) ?? COVERED,
      hasRival: hasRival && vacatesSince !== undefined,
      mayGetLeftover: hasLeftover && members.some(({ exists }) => !exists),
    };
  });
}

/** By hand, since it runs for every gang of a pool at each change. */
export function isSameProspect(a: Prospect, b: Prospect): boolean {
  const [x, y] = [a.standing, b.standing];
  const same = (one: Iterable<unknown>, other: Iterable<unknown>): boolean =>
    one === other || [...one].join() === [...other].join();
  return (
    a.hasRival === b.hasRival &&
    a.mayGetLeftover === b.mayGetLeftover &&
    a.handOver.after === b.handOver.after &&
    same(a.handOver.uncovered, b.handOver.uncovered) &&
    x.canComplete === y.canComplete &&
    x.awaitsNodes === y.awaitsNodes &&
    x.bootingSince === y.bootingSince &&
    x.isWithheld === y.isWithheld &&
    x.waitsFor === y.waitsFor &&
    x.lapsesAt === y.lapsesAt &&
    same(x.pins, y.pins) &&
    same(x.yields, y.yields) &&
    same(x.leaves, y.leaves)
  );
}
