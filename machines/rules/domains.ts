/** A step's way through its domains: which it tries now, and when it leaves that one for another. */
import { choosesDomains, colocationsOf, listedValues } from './colocations.ts';
import { coolDownOf, coolingMessage, isTriedByAnother, nextCoolDownEnd, wouldRepeat } from './cool-downs.ts';
import { chooseDomains } from './domain-choice.ts';
import { NO_PAST, type Choice, type Past } from './rooms.ts';
import { recordOf, type Scope } from './scope.ts';
import { ROOM_ELSEWHERE, SKIPPED, type Failure } from './steps.ts';
import { NO_CAPACITY, domainName, domainsText, leadingDomain } from './text.ts';
import type { Answer, Colocation, CoolDown, DomainTry, OrderView } from './view.ts';

/** How long each domain is tried on a step that has no timeout to share. */
const UNTIMED_SHARE_MS = 600_000;
/** Nodes are no part of a view, so an order that makes no progress looks this often for room in another domain. */
const LOOK_EVERY_MS = 5_000;
const MOST_MISLED_KEPT = 64;
const MOST_AVOIDED = 16;

export interface DomainMove {
  readonly next: DomainTry;
  readonly why: Failure;
}

/** Undefined for a step that chooses no domain for this job. */
function choiceAt(scope: Scope, number: number, past: Past): Choice | undefined {
  const step = scope.settings.steps[number - 1];
  const colocations = step && choosesDomains(step) ? colocationsOf(scope.view, step) : [];
  return step && colocations.length > 0 ? { scope, number, step, colocations, past } : undefined;
}

/** The values that the step lists for the key whose domains usher tries one by one. Undefined allows any. */
function valuesFor({ scope, step, colocations }: Choice, colocation: Colocation): string[] | undefined {
  return colocation.key === colocations[0]?.key ? listedValues(scope.view, step, colocation) : undefined;
}

/** The recorded try, if the step as it is now could have made it. A tenant can write the record, too. */
export function domainTryOf(scope: Scope, number: number): DomainTry | undefined {
  const recorded = recordOf(scope, number)?.domain;
  const choice = recorded && choiceAt(scope, number, recorded);
  if (!choice || choice.colocations.length !== recorded.colocations.length) return undefined;
  const outline = ({ key, podSets, exclusive, values }: Colocation): string =>
    JSON.stringify([key, podSets, exclusive, values.length]);
  const isSound = recorded.colocations.every((colocation, index) => {
    const wanted = choice.colocations[index];
    if (!wanted || outline(wanted) !== outline(colocation)) return false;
    const listed = valuesFor(choice, wanted);
    return !listed || colocation.values.every((value) => value !== null && listed.includes(value));
  });
  return isSound ? recorded : undefined;
}

/** What a new order at this step is held to. */
export function domainsToOrder(scope: Scope, number: number): readonly Colocation[] | undefined {
  const step = scope.settings.steps[number - 1];
  const colocations = domainTryOf(scope, number)?.colocations ?? (step ? colocationsOf(scope.view, step) : []);
  return colocations.length > 0 ? colocations : undefined;
}

const valuesOf = (colocations: readonly Colocation[] = []): string =>
  JSON.stringify(colocations.map(({ values, avoids }) => [values, avoids]));

/** False once the step has moved on from the order's domain, or has been edited and no longer lists it. */
export function isInDomain(scope: Scope, { stamp, terms }: OrderView): boolean {
  // With the plan missing, the record cannot be checked against it, and still says which domain the step has left.
  const isKnown = scope.settings.problem === undefined;
  const tried = isKnown ? domainTryOf(scope, stamp.step) : recordOf(scope, stamp.step)?.domain;
  if (tried) return valuesOf(tried.colocations) === valuesOf(terms.domains);
  const choice = terms.domains && choiceAt(scope, stamp.step, NO_PAST);
  const isListed = (colocation: Colocation): boolean => {
    const listed = choice && valuesFor(choice, colocation);
    return !listed || colocation.values.every((value) => value === null || listed.includes(value));
  };
  return terms.domains?.every(isListed) ?? true;
}

function afterLeaving({ round, left, misled, hadRoom, colocations }: DomainTry, short?: string): Past {
  // In the first round, an open choice that has run short is made again among the other domains.
  const isAvoided = round === 1 && left.length < MOST_AVOIDED && colocations[0]?.values.length === 1;
  const name =
    leadingDomain(colocations, short) ?? (isAvoided ? short : undefined) ?? domainName(colocations[0]?.key ?? '', null);
  return {
    round,
    left: [...new Set([...left, name])],
    misled: hadRoom ? [...misled, name].slice(-MOST_MISLED_KEPT) : misled,
  };
}

/** The try that must be recorded before the step can order, if there is none yet or the recorded one cannot serve. */
export function domainToRecord(scope: Scope, number: number): DomainTry | undefined {
  const tried = domainTryOf(scope, number);
  const choice = choiceAt(scope, number, tried ? afterLeaving(tried) : NO_PAST);
  if (!choice) return undefined;
  if (!tried) return chooseDomains(choice);
  const cannotServe = isTriedByAnother(scope, choice.step, tried) || recordOf(scope, number)?.ended?.inDomain;
  return cannotServe ? chooseDomains({ ...choice, except: leadingDomain(tried.colocations) }) : undefined;
}

function endOfShare({ since = 0, remaining }: DomainTry, stepDeadline: number | undefined): number {
  return since + (stepDeadline === undefined ? UNTIMED_SHARE_MS : Math.ceil((stepDeadline - since) / (remaining + 1)));
}

/** When the same view may next give a move. */
export function domainLapsesAt(
  scope: Scope,
  number: number,
  { stalled }: Answer,
  deadline?: number,
): number | undefined {
  const tried = domainTryOf(scope, number);
  const step = scope.settings.steps[number - 1];
  if (!tried || !step) return undefined;
  const { since = 0 } = tried;
  const nextLook = since + (Math.floor((scope.now - since) / LOOK_EVERY_MS) + 1) * LOOK_EVERY_MS;
  const end = endOfShare(tried, deadline);
  return Math.min(end > scope.now ? end : Infinity, stalled ? nextLook : Infinity, nextCoolDownEnd(scope, step));
}

/** Undefined while the order stays where it is. `failure` would end the step if it had no other domain. */
export function domainMove(
  scope: Scope,
  number: number,
  answer: Answer,
  deadline: number | undefined,
  failure: Failure | undefined,
): DomainMove | undefined {
  const tried = domainTryOf(scope, number);
  const choice = tried && choiceAt(scope, number, afterLeaving(tried, answer.shortIn));
  if (!choice || failure?.kind === 'revoked') return undefined;
  const to = (next: DomainTry | undefined, why: Failure): DomainMove | undefined =>
    next && valuesOf(next.colocations) !== valuesOf(tried.colocations) ? { next, why } : undefined;
  const except = leadingDomain(tried.colocations, answer.shortIn);
  const choose = (past: Past, roomOnly?: boolean): DomainTry | undefined =>
    chooseDomains({ ...choice, past, except }, roomOnly);
  if (failure) return to(choose(choice.past), failure);

  const coolDownIn = (domain?: string): CoolDown | undefined =>
    domain === undefined ? undefined : coolDownOf(scope, choice.step, domain);
  const cooling = tried.round === 1 ? coolDownIn(except) : undefined;
  const warmer = cooling && wouldRepeat(choice.step, answer, cooling) ? choose(choice.past) : undefined;
  if (cooling && warmer && (warmer.hadRoom || !coolDownIn(leadingDomain(warmer.colocations))))
    return to(warmer, { kind: 'skip', reason: SKIPPED, message: coolingMessage(cooling) });

  // Once every domain has refused, each is given its share of the time that is left.
  const refusal = tried.round === 1 ? answer.causes?.find(({ reason }) => reason === NO_CAPACITY) : undefined;
  const end = endOfShare(tried, deadline);
  if (refusal || scope.now >= end) {
    const message = `no capacity in ${domainsText(tried.colocations)} within its share of the time`;
    const why: Failure = refusal
      ? { kind: 'failure', ...refusal }
      : { kind: 'timeout', reason: 'Timeout', message, since: end };
    const past = { ...NO_PAST, round: tried.round + 1 };
    const move = to(choose(choice.past) ?? chooseDomains({ ...choice, past, except, mayStay: scope.now < end }), why);
    if (move) return move;
  }
  if (!answer.stalled || scope.now < (tried.since ?? 0) + LOOK_EVERY_MS) return undefined;
  const next = choose({ ...choice.past, left: tried.left }, true);
  const message = `free nodes have room in ${domainsText(next?.colocations)}`;
  return to(next, { kind: 'skip', reason: ROOM_ELSEWHERE, message });
}
