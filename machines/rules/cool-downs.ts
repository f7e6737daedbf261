/** After a failure at a step, jobs that could fare no better keep away from it for a while. */
import { countToOrder, neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import { recordOf, type Scope } from './scope.ts';
import { CANNOT_ORDER, onlyPlaces, type Failure } from './steps.ts';
import { leadingDomain, timestamp } from './text.ts';
import type { Answer, CheckSettings, CoolDown, Demand, DomainTry, OrderView, Step, Terms, View } from './view.ts';
import type { Lesson } from './writes.ts';

/** Without a word from the autoscaler, an order that has waited for this long shows a lack of machines. */
const TELLING_WAIT_MS = 30_000;
/** A pool has stopped booting when nodes have been on their way for this much of an order's time, and none has come. */
const TELLING_BOOT_SHARE = 0.75;

function demandOf(view: Pick<View, 'workload' | 'growth'>, step: Step, flavorsThen?: Terms['flavors']): Demand[] {
  return neededPodSets(view, step.config).map((podSet) => {
    // A step that names its flavor fails alike for jobs that are on it and for those that would move there.
    const flavors = step.flavor === undefined ? (podSet.flavors ?? entryOf(flavorsThen, podSet.name) ?? []) : [];
    const { constraints = '', requests = {} } = podSet.needs ?? {};
    const omitted = step.shaping?.omit?.resources ?? [];
    const together = (view.workload.colocations ?? []).flatMap(({ key, podSets }) =>
      podSets.includes(podSet.name) ? key : [],
    );
    return {
      // A job's own parameters can make its order fail, which says nothing of other jobs'.
      constraints: [constraints, ...flavors, together, view.workload.parametersDigest ?? []].flat().join(),
      count: countToOrder(view, podSet),
      requests: Object.fromEntries(Object.entries(requests).filter(([name]) => !omitted.includes(name))),
    };
  });
}

/** Whether `job` asks for all that `failed` did, and at least as much. */
export function faresNoBetter(job: readonly Demand[], failed: readonly Demand[]): boolean {
  const unmatched = [...job];
  return failed.every(({ constraints, count, requests }) => {
    const index = unmatched.findIndex(
      (own) =>
        own.constraints === constraints &&
        own.count >= count &&
        Object.entries(requests).every(([name, amount]) => (entryOf(own.requests, name) ?? 0) >= amount),
    );
    return index >= 0 && unmatched.splice(index, 1);
  });
}

export function bearsOn(view: Pick<View, 'workload' | 'growth'>, step: Step, failures: readonly CoolDown[]): boolean {
  const demand = demandOf(view, step);
  return failures.some((failure) => faresNoBetter(demand, failure.demand));
}

/** The others keep away until the job that tries again has had its answer. */
export function trialMs({ coolDown, timeout }: Step): number {
  return Math.max(coolDown?.milliseconds ?? 0, timeout?.milliseconds ?? 0);
}

/** The failures at this step, or in one domain of it, that bear on this Workload. Their cool-down may be over. */
export function failuresLike(view: View, step: Step, domain?: string): CoolDown[] {
  const failures = step.coolDown?.failures.filter((failure) => failure.domain === domain);
  if (!failures?.length) return [];
  const demand = demandOf(view, step);
  return failures.filter((failure) => failure.triedBy !== view.workload.uid && faresNoBetter(demand, failure.demand));
}

export function coolDownOf({ view, now }: Scope, step: Step, domain?: string): CoolDown | undefined {
  return failuresLike(view, step, domain).find(({ until }) => until > now);
}

/** Whether the domain cools down for some number of such pods. Fewer may fit there, but have a better chance elsewhere. */
export function isShortOfNodes({ view, now }: Scope, step: Step, domain: string): boolean {
  const failures = step.coolDown?.failures.filter((failure) => failure.domain === domain && failure.until > now);
  if (!failures?.length) return false;
  const demand = demandOf(view, step).map((each) => ({ ...each, count: Infinity }));
  return failures.some((failure) => faresNoBetter(demand, failure.demand));
}

export function coolingMessage({ until, triedBy, reason }: CoolDown): string {
  return `it is cooling down until ${timestamp(until)}, ${triedBy ? 'while another job tries it again' : `after ${reason}`}`;
}

/**
 * Whether an open order would only fail as another has. Nodes that are on their way are worth the wait, unless that one
 * timed out. A request is left alone, since it would lose its place in the cloud's queue.
 */
export function wouldRepeat(step: Step, { stalled, bootingSince }: Answer, { reason }: CoolDown): boolean {
  return onlyPlaces(step) && (stalled === true || (bootingSince !== undefined && reason === 'Timeout'));
}

/** The choice of a domain can change at this moment, with no change to the view. */
export function nextCoolDownEnd({ now }: Scope, step: Step): number {
  return Math.min(...(step.coolDown?.failures ?? []).map(({ until }) => (until > now ? until : Infinity)));
}

/** Another job has claimed the try of these domains, since this one chose them. */
export function isTriedByAnother(scope: Scope, step: Step, { colocations, hadRoom }: DomainTry): boolean {
  return !hadRoom && coolDownOf(scope, step, leadingDomain(colocations))?.triedBy !== undefined;
}

/**
 * Whether the end of an order says anything to other jobs. Only the order itself is evidence: a tenant can write its
 * Workload's record, and a step also ends while its order is refused, or waits for another job's nodes.
 */
export function showsLackOfMachines(
  scope: Scope,
  { answer, createdAt, stamp, terms }: OrderView,
  { kind, reason }: Partial<Failure>,
): boolean {
  const { causes = [] } = answer;
  // An order that kept out of some domains, as the record told it to, does not speak for the step.
  if (reason === CANNOT_ORDER || terms.domains?.some(({ avoids }) => avoids)) return false;
  if (kind === 'failure' && answer.kind === 'failed') return true;
  if (answer.kind !== 'waiting' || answer.waitsFor !== undefined) return false;
  if (kind === 'failure') return causes.some((cause) => cause.reason === reason);
  if (kind !== 'timeout' || recordOf(scope, stamp.step)?.refused) return false;
  return causes.length > 0 || scope.now - createdAt >= Math.min(shareMsOf(scope, stamp.step) / 2, TELLING_WAIT_MS);
}

/** The time that an order has at the step, or in one of its domains. */
function shareMsOf({ settings }: Scope, number: number): number {
  const { timeout, shaping } = settings.steps[number - 1] ?? {};
  return (timeout?.milliseconds ?? Infinity) / (shaping?.sameDomain?.values?.length || 1);
}

/** A job of one pod would then fare no better, whatever this one's size. */
export function hasStoppedBooting(scope: Scope, { answer: { bootingSince }, stamp }: OrderView): boolean {
  return bootingSince !== undefined && scope.now - bootingSince >= TELLING_BOOT_SHARE * shareMsOf(scope, stamp.step);
}

/** Undefined for a step that does not cool down. Of the last one, only a domain does. */
export function lessonOf(
  view: View,
  { plan, steps }: CheckSettings,
  number: number,
  { result, reason, domain, anyCount }: Pick<Lesson, 'result' | 'reason' | 'domain'> & { readonly anyCount?: boolean },
  terms?: Terms,
): Lesson | undefined {
  const step = steps[number - 1];
  if (plan === undefined || !step?.coolDown || (number === steps.length && domain === undefined)) return undefined;
  const { pool, milliseconds: coolDown } = step.coolDown;
  const milliseconds = result === 'trying' ? trialMs(step) : coolDown;
  const demand = demandOf(view, step, terms?.flavors).map((each) => (anyCount ? { ...each, count: 1 } : each));
  return demand.length > 0 ? { plan, step: number, pool, domain, demand, result, reason, milliseconds } : undefined;
}
