/** Who holds a plan's turns next. It is a pure function of the plan's status, the line and the time. */
import { timestamp } from '../text.ts';
import type { Step } from '../view.ts';
import { idOf, type Applicant, type Line } from './line.ts';
import { byRank } from './ranking.ts';
import type { Rest, StoredTurns, Turn } from './status.ts';

/** A job that cannot place its order may try for this long while others wait. */
const REFUSED_TURN_MS = 3_000;
const REFUSED_REST_MS = 30_000;
/** At each step a job may hold its turn for twice the timeout and this long, so that its own deadline comes first. */
const SLACK_MS = 10_000;
const UNTIMED_STEP_MS = 86_400_000;
/** A revoked turn counts for at least this long, in case its order was on its way, and at most until that is gone. */
const REVOKED_MS = { least: 3_000, most: 60_000 };
const MOST_RESTS = 256;

export interface Cap {
  readonly most: number;
  /** The AdmissionChecks that name the plan. */
  readonly checks: readonly string[];
  /** Empty while the plan is not usable, when no job could use a turn. */
  readonly steps: readonly Pick<Step, 'timeout'>[];
}

export interface NextTurns {
  readonly status: Required<StoredTurns>;
  /** The turns that end once live reads show that they have no order. A watch may lag, so the line cannot say. */
  readonly unproven: readonly Turn[];
  /** When time alone next changes the result. */
  readonly changesAt: number;
}

function applicantOf(line: Line, turn: Turn): Applicant | undefined {
  const found = line.byId.get(idOf(turn));
  return found?.uid === turn.uid && (found.open || found.evictions === turn.evictions) ? found : undefined;
}

/** A job that falls back starts its time afresh. Steps only count upwards, so a turn's whole length has a bound. */
function atStep(turn: Turn, holder: Applicant | undefined, now: number): Turn {
  return holder && holder.step > (turn.step ?? 1) ? { ...turn, step: holder.step, stepSince: timestamp(now) } : turn;
}

/** From when a turn is taken away if others wait, and why. */
function limitOf(turn: Turn, holder: Applicant | undefined, { steps }: Cap): { at: number; reason: Rest['reason'] } {
  if (holder?.refused) return { at: Date.parse(turn.since) + REFUSED_TURN_MS, reason: 'Refused' };
  const step = steps[(turn.step ?? 1) - 1] ?? steps.at(-1);
  const allowedMs = step?.timeout ? 2 * step.timeout.milliseconds + SLACK_MS : step ? UNTIMED_STEP_MS : Infinity;
  return { at: Date.parse(turn.stepSince ?? turn.since) + allowedMs, reason: 'Overdue' };
}

function restAfter({ workload, uid, check, since, revokedFor: reason = 'Refused' }: Turn, now: number): Rest {
  const restMs = reason === 'Refused' ? REFUSED_REST_MS : now - Date.parse(since);
  return { workload, uid, check, reason, until: timestamp(now + restMs) };
}

/**
 * The line by rank, as it is offered turns. Jobs that have lost a turn for one reason share one rest, and then come
 * back one at a time, so however many there are they cannot keep the others waiting. Until then they come `last`.
 */
function offers(line: Line, rests: readonly Rest[], now: number): Record<'first' | 'last', () => Iterable<Applicant>> {
  const waiting = new Map<Applicant, Rest>();
  const next = new Map<Rest['reason'], Rest>();
  for (const rest of rests) {
    const applicant = line.byId.get(idOf(rest));
    if (applicant?.uid !== rest.uid || !applicant.inLine) continue;
    waiting.set(applicant, rest);
    if (!next.has(rest.reason)) next.set(rest.reason, rest);
  }
  const resting = new Set(rests.flatMap(({ reason, until }) => (Date.parse(until) > now ? reason : [])));
  const keepsItsRank = (applicant: Applicant): boolean => {
    const rest = waiting.get(applicant);
    if (!rest) return !applicant.refused || !resting.has('Refused');
    return !resting.has(rest.reason) && next.get(rest.reason) === rest;
  };
  return {
    *first() {
      for (const applicant of line.waiting) if (keepsItsRank(applicant)) yield applicant;
    },
    *last() {
      for (const applicant of line.waiting) if (!waiting.has(applicant)) yield applicant;
      yield* waiting.keys();
    },
  };
}

/** It reads no further than it must, so that the end of one turn costs the same however long the line is. */
function firstOf(applicants: Iterable<Applicant>, count: number, except: ReadonlyMap<string, Turn>): Applicant[] {
  const found: Applicant[] = [];
  if (count <= 0) return found;
  for (const applicant of applicants) if (!except.has(idOf(applicant)) && found.push(applicant) >= count) break;
  return found;
}

/** `proven` has the `idOf` each turn that live reads have shown to have no order. */
export function nextTurns(
  stored: StoredTurns,
  line: Line,
  cap: Cap,
  now: number,
  proven: ReadonlySet<string> = new Set(),
): NextTurns {
  const turns = new Map<string, Turn>();
  const unproven: Turn[] = [];
  const rests = (stored.rests ?? []).filter(
    (rest) => Date.parse(rest.until) > now || line.byId.get(idOf(rest))?.uid === rest.uid,
  );

  for (const held of stored.turns ?? []) {
    const holder = applicantOf(line, held);
    const turn = atStep(held, holder, now);
    const limit = limitOf(turn, holder, cap);
    const isRevoked = turn.revokedAt !== undefined && (!holder || now >= limit.at);
    const revokedMs = isRevoked ? now - Date.parse(turn.revokedAt ?? '') : -Infinity;
    const mayEnd = !holder || (revokedMs >= REVOKED_MS.least && !holder.open);
    if ((mayEnd && proven.has(idOf(turn))) || revokedMs >= REVOKED_MS.most) {
      if (isRevoked && holder) rests.push(restAfter(turn, now));
      continue;
    }
    if (mayEnd) unproven.push(turn);
    const revokedFor = holder ? limit.reason : turn.revokedFor;
    turns.set(
      idOf(turn),
      isRevoked ? { ...turn, revokedFor } : { ...turn, revokedAt: undefined, revokedFor: undefined },
    );
  }

  const since = timestamp(now);
  const grant = ({ workload, uid, check, evictions, step }: Applicant): void =>
    void turns.set(idOf({ workload, check }), { workload, uid, check, evictions, step, since });
  // An order that has outlasted a revoked turn cannot be deleted, and must not hold up the line.
  const resting = new Set(rests.map(idOf));
  const turnless = (): Applicant[] =>
    [...line.open].filter((each) => !turns.has(idOf(each)) && !resting.has(idOf(each)));
  const cappedChecks = cap.checks.map(
    (name) => stored.cappedChecks?.find((each) => each.name === name) ?? { name, since },
  );
  // Times are whole seconds, so only a turn can show that an order of this very second came before the cap.
  const newlyCapped = cappedChecks.flatMap((each) => (stored.cappedChecks?.includes(each) ? [] : each.name));
  if (newlyCapped.length > 0)
    turnless()
      .filter(({ check, orderedAt = 0 }) => newlyCapped.includes(check) && orderedAt >= Date.parse(since))
      .sort(byRank)
      .forEach(grant);

  const { first, last } = offers(line, rests, now);
  if (turns.size < cap.most) {
    // Orders that are open without a turn count against the cap. They get turns first, which bounds them too.
    const ordered = turnless().filter(({ orderedAt }) => orderedAt !== undefined);
    firstOf(ordered.sort(byRank), cap.most - turns.size, turns).forEach(grant);
    const room = cap.most - turnless().length;
    for (const offered of [first, last]) firstOf(offered(), room - turns.size, turns).forEach(grant);
  }

  // One turn is revoked for each job that still waits, the longest overdue first.
  const held = [...turns.values()].filter(({ revokedAt }) => revokedAt === undefined);
  const limits = held
    .map((turn) => ({ turn, ...limitOf(turn, applicantOf(line, turn), cap) }))
    .sort((a, b) => a.at - b.at);
  const wanted = firstOf(first(), turns.size, turns).length - (turns.size - held.length);
  for (const { turn, at, reason } of limits.slice(0, Math.max(0, wanted)))
    if (now >= at) turns.set(idOf(turn), { ...turn, revokedAt: since, revokedFor: reason });

  const kept = rests.filter((rest) => !turns.has(idOf(rest))).slice(-MOST_RESTS);
  const moments = [
    ...limits.map(({ at }) => at),
    ...[...turns.values()].flatMap(({ revokedAt }) =>
      revokedAt ? Object.values(REVOKED_MS).map((afterMs) => Date.parse(revokedAt) + afterMs) : [],
    ),
    ...kept.map(({ until }) => Date.parse(until)),
  ];
  return {
    status: { turns: [...turns.values()], rests: kept, cappedChecks },
    unproven,
    changesAt: Math.min(...moments.filter((moment) => moment > now)),
  };
}
