/** Who holds a plan's turns, over seeded histories of jobs that behave well and badly. */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Line, idOf, type Applicant } from '../../machines/rules/plans/line.ts';
import { byRank } from '../../machines/rules/plans/ranking.ts';
import { nextTurns, type Cap, type StoredTurns } from '../../machines/rules/plans/turns.ts';

const START = 1_000_000_000_000;
const TIMEOUT_S = 5;
const timeout = { text: `${TIMEOUT_S}s`, milliseconds: TIMEOUT_S * 1000 };
/** Twice the timeout, and ten seconds. */
const LIMIT_S = 20;
const LENGTH_S = 400;

const jobs = fc.record({
  /** A `slow` job is served at its last step. A `hog` is never served, and a `stuck` one's order cannot be deleted. */
  kind: fc.constantFrom('quick', 'quick', 'slow', 'hog', 'hog', 'refused', 'refused', 'stuck'),
  priority: fc.constantFrom(0, 0, 10, 1000),
  arrives: fc.nat(40),
  /** For how many seconds the watch does not show it, just after it is given a turn. */
  unseen: fc.constantFrom(0, 0, 0, 2),
});
const histories = fc.record({
  most: fc.integer({ min: 1, max: 3 }),
  jobs: fc.array(jobs, { minLength: 1, maxLength: 8 }),
});

type History = typeof histories extends fc.Arbitrary<infer T> ? T : never;
type Job = History['jobs'][number] & { name: string; orderedAt?: number; servedAt?: number; lost?: boolean };

/** One decision of the plan's owner, and what it had before it. */
interface Decision {
  readonly before: StoredTurns;
  readonly after: Required<StoredTurns>;
  readonly applicants: readonly Applicant[];
}

/** A capped plan, its jobs and its owner, second by second. */
class Plan {
  readonly cap: Cap;
  readonly jobs: Job[];
  readonly line = new Line();
  status: StoredTurns = {};
  second = 0;
  /** The owner sleeps until then, unless the line changes. */
  wakesAt = 0;

  constructor(history: History) {
    this.cap = { most: history.most, checks: ['gpus'], steps: Array.from({ length: 6 }, () => ({ timeout })) };
    this.jobs = history.jobs.map((job, index) => ({ name: `team/job-${index}`, ...job }));
  }

  get now() {
    return START + this.second * 1000;
  }

  turnOf({ name }: Job) {
    return this.status.turns?.find(({ workload }) => workload === name);
  }

  jobOf({ workload }: { workload: string }) {
    return this.jobs.find(({ name }) => name === workload)!;
  }

  /** What its actor and the autoscaler do. */
  #act(job: Job) {
    const turn = this.turnOf(job);
    job.lost ||= turn?.revokedAt !== undefined;
    if (job.servedAt !== undefined || job.kind === 'refused') return;
    if (turn && !turn.revokedAt) job.orderedAt ??= this.second;
    else if (job.kind !== 'stuck') job.orderedAt = undefined;
    const takes = { quick: 3, slow: 6 * TIMEOUT_S - 1, hog: Infinity, stuck: Infinity }[job.kind];
    if (this.second - (job.orderedAt ?? Infinity) >= takes) [job.servedAt, job.orderedAt] = [this.second, undefined];
  }

  #applicantOf(job: Job): Applicant | undefined {
    const turn = this.turnOf(job);
    const isUnseen = turn && this.now < Date.parse(turn.since) + job.unseen * 1000 && job.orderedAt !== undefined;
    if (this.second < job.arrives || job.servedAt !== undefined || isUnseen) return undefined;
    const open = job.orderedAt !== undefined;
    const reservedAt = START + job.arrives * 1000;
    return {
      ...{ plan: 'gpus', workload: job.name, uid: job.name, check: 'gpus', evictions: 0 },
      ...{ priority: job.priority, reservedAt, createdAt: reservedAt, open, refused: job.kind === 'refused' },
      step: job.kind === 'slow' && open ? 1 + Math.floor((this.second - job.orderedAt!) / TIMEOUT_S) : 1,
      orderedAt: open ? START + job.orderedAt! * 1000 : undefined,
      inLine: !open && (!turn || turn.revokedAt !== undefined),
    };
  }

  /** True if the line has changed. */
  #watch() {
    const changed = this.jobs.filter((job) => {
      const [id, applicant] = [idOf({ workload: job.name, check: 'gpus' }), this.#applicantOf(job)];
      if (JSON.stringify(this.line.byId.get(id)) === JSON.stringify(applicant)) return false;
      this.line.set(id, applicant);
      return true;
    });
    return changed.length > 0;
  }

  /** As the keeper does it, with live reads that see the truth. */
  decide(stored: StoredTurns, line: Line) {
    const { unproven } = nextTurns(stored, line, this.cap, this.now);
    const proven = unproven.filter((turn) => this.jobOf(turn).orderedAt === undefined).map(idOf);
    return nextTurns(stored, line, this.cap, this.now, new Set(proven));
  }

  tick(decided: (decision: Decision) => void) {
    for (const job of this.jobs) this.#act(job);
    let isAwake = this.#watch() || this.now >= this.wakesAt;
    for (let writes = 0; isAwake; writes++) {
      if (writes > 3) throw new Error('the owner never stops writing');
      const before = this.status;
      const { status, changesAt, unproven } = this.decide(before, this.line);
      decided({ before, after: status, applicants: [...this.line.byId.values()] });
      [this.status, this.wakesAt] = [status, unproven.length > 0 ? this.now : changesAt];
      isAwake = this.#watch() || JSON.stringify(before) !== JSON.stringify(status);
    }
  }
}

interface Checks {
  readonly decided?: (plan: Plan, decision: Decision) => void;
  readonly eachSecond?: (plan: Plan) => void;
  readonly atEnd?: (plan: Plan) => void;
}

function forAnyHistory({ decided, eachSecond, atEnd }: Checks, seconds = LENGTH_S) {
  const property = fc.property(histories, (history) => {
    const plan = new Plan(history);
    for (; plan.second < seconds; plan.second++) {
      plan.tick((decision) => decided?.(plan, decision));
      eachSecond?.(plan);
    }
    atEnd?.(plan);
  });
  fc.assert(property, { seed: 20_261_229, numRuns: Number(process.env.USHER_TEST_RUNS ?? 40) });
}

const holds = ({ turns = [] }: StoredTurns, { workload }: { workload: string }) =>
  turns.find((turn) => turn.workload === workload);
const granted = ({ before, after }: Decision) => after.turns.filter((turn) => !holds(before, turn));
const revoked = ({ before, after }: Decision) =>
  after.turns.filter((turn) => turn.revokedAt && !holds(before, turn)?.revokedAt);
const waiting = ({ after, applicants }: Decision) => applicants.filter((each) => each.inLine && !holds(after, each));
const isHonest = ({ kind }: Job) => kind === 'quick' || kind === 'slow';

describe('after any history', () => {
  test('a fresh worker, given the stored status, decides as one that has run and slept all along', () =>
    forAnyHistory({
      eachSecond: (plan) => {
        const line = new Line();
        for (const [id, applicant] of [...plan.line.byId].reverse()) line.set(id, applicant);
        const stored = JSON.stringify(plan.status);
        const fresh = JSON.stringify(plan.decide(JSON.parse(stored), line).status);
        if (fresh !== stored) expect(fresh).toBe(stored);
      },
    }));

  test('no more jobs than the cap have a turn, and no turn is idle while one waits', () =>
    forAnyHistory({
      decided: ({ cap }, decision) => {
        const { length } = decision.after.turns;
        expect(length).toBe(waiting(decision).length > 0 ? cap.most : Math.min(length, cap.most));
      },
    }));

  test('a turn outlasts its order, seen or not, unless that will not go within a minute', () =>
    forAnyHistory({
      decided: (plan, { before, after }) => {
        for (const turn of before.turns ?? [])
          if (!holds(after, turn) && plan.jobOf(turn).orderedAt !== undefined)
            expect(plan.now - Date.parse(turn.revokedAt!)).toBeGreaterThanOrEqual(60_000);
      },
    }));

  test('a revoked turn still counts for three seconds, in case its order is on its way', () =>
    forAnyHistory({
      decided: (plan, { before, after }) => {
        for (const turn of before.turns ?? [])
          if (!holds(after, turn) && turn.revokedAt)
            expect(plan.now - Date.parse(turn.revokedAt)).toBeGreaterThanOrEqual(3_000);
      },
    }));

  test('no job passes one of a higher rank that has done nothing wrong', () =>
    forAnyHistory({
      decided: (plan, decision) => {
        const blameless = waiting(decision).filter((each) => !each.refused && !plan.jobOf(each).lost);
        for (const turn of granted(decision)) {
          const holder = plan.line.byId.get(idOf(turn))!;
          expect(blameless.filter((other) => byRank(other, holder) < 0)).toEqual([]);
        }
      },
    }));

  test('a job that keeps to its deadlines keeps its turn, and no turn is taken but for a job that waits', () =>
    forAnyHistory({
      decided: (plan, decision) => {
        if (revoked(decision).length === 0) return;
        expect(
          revoked(decision)
            .map((turn) => plan.jobOf(turn))
            .filter(isHonest),
        ).toEqual([]);
        const leaving = decision.after.turns.filter(({ revokedAt }) => revokedAt);
        expect(leaving.length).toBeLessThanOrEqual(waiting(decision).length);
      },
    }));

  test('a turn is bounded while a job that has done nothing wrong waits', () =>
    forAnyHistory({
      eachSecond: (plan) => {
        const { turns = [] } = plan.status;
        const wronged = plan.line.waiting.some((each) => isHonest(plan.jobOf(each)) && !holds(plan.status, each));
        if (!wronged || turns.some(({ revokedAt }) => revokedAt)) return;
        for (const turn of turns) {
          const limit = { quick: LIMIT_S, slow: 6 * LIMIT_S, hog: LIMIT_S, stuck: LIMIT_S, refused: 3 };
          const { kind, unseen } = plan.jobOf(turn);
          expect((plan.now - Date.parse(turn.since)) / 1000).toBeLessThan(limit[kind] + unseen);
        }
      },
    }));

  test('every job that can be served is, and every other gets its turn again', () => {
    const lastGrants = new WeakMap<Job, number>();
    forAnyHistory(
      {
        decided: (plan, decision) => granted(decision).forEach((turn) => lastGrants.set(plan.jobOf(turn), plan.second)),
        atEnd: (plan) => {
          expect(plan.jobs.filter((job) => isHonest(job) && job.servedAt === undefined)).toEqual([]);
          // Among jobs that never end, a lower priority may wait for ever.
          const others = plan.jobs.filter((job) => !isHonest(job) && job.kind !== 'stuck');
          const [first] = others.toSorted((a, b) => b.priority - a.priority || a.arrives - b.arrives);
          if (first && !plan.turnOf(first)) expect(lastGrants.get(first)).toBeGreaterThan(LENGTH_S);
        },
      },
      5 * LENGTH_S,
    );
  });

  test('once the jobs have gone, nothing is left and no timer is set', () =>
    forAnyHistory({
      atEnd: (plan) => {
        for (const job of plan.jobs) [job.servedAt, job.orderedAt] = [plan.second, undefined];
        for (; plan.second < 3 * LENGTH_S; plan.second++) plan.tick(() => undefined);
        expect([plan.status.turns, plan.status.rests, plan.wakesAt]).toEqual([[], [], Infinity]);
      },
    }));
});
