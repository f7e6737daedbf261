/** Names for orders and templates: Kueue's own where it can serve, else one varied with a hash. */
import type { Stamp } from '../../machines/rules/view.ts';
import { digest } from '../kueue/canonical.ts';
import { partsOf } from '../pods/slices.ts';

const LONGEST_NAME = 253;

export function shorten(stem: string, suffix: string): string {
  return stem.slice(0, LONGEST_NAME - suffix.length).replace(/[-.]+$/, '') + suffix;
}

/** In order of preference. The last is this object's alone, whatever else is in the namespace. */
export type Candidates = readonly [string, ...string[]];

function candidates(stem: string, ending: string, identity: unknown[]): Candidates {
  const varied = shorten(stem, `-${digest(identity, 12)}${ending}`);
  return stem.length + ending.length <= LONGEST_NAME ? [stem + ending, varied] : [varied];
}

/** Every step of a plan shares these, so the API server itself keeps two steps from existing at once. */
export function orderNames({ workload, workloadUid, check, attempt }: Stamp): Candidates {
  return candidates(`${workload}-${check}`, `-${attempt}`, [workloadUid, check]);
}

export function templateNames(stamp: Stamp, podSet: string): Candidates {
  const { workloadUid, check, attempt, step } = stamp;
  const stem = `ppt-${orderNames(stamp)[0]}-${podSet}`;
  return candidates(stem, step > 1 ? `-step${step}` : '', [workloadUid, check, attempt, step, podSet]);
}

/** The pod set, or the slice of one, that a template of this stamp is named for. The plain name is tried first, since it needs no hash. */
export function podSetOfTemplate(stamp: Stamp, name: string): string | undefined {
  const { workload, check, attempt, step } = stamp;
  const podSets = stamp.terms?.domains ? partsOf(stamp).map((part) => part.name) : stamp.podSets;
  const plain = (podSet: string): string =>
    `ppt-${workload}-${check}-${attempt}-${podSet}${step > 1 ? `-step${step}` : ''}`;
  return (
    podSets.find((each) => plain(each) === name) ?? podSets.find((each) => templateNames(stamp, each).includes(name))
  );
}

export function isOrderName(stamp: Stamp, name: string): boolean {
  return name === `${stamp.workload}-${stamp.check}-${stamp.attempt}` || orderNames(stamp).includes(name);
}
