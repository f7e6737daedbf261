/** Keeps the status of each plan. Its owner hands out turns and counts; any worker adds the cool-downs that its orders call for. */
import { coolingSteps, tidied } from '../../../machines/rules/plans/cool-downs.ts';
import { Line, applicantsIn, idOf, type Applicant } from '../../../machines/rules/plans/line.ts';
import type { Turn } from '../../../machines/rules/plans/status.ts';
import { nextTurns, type Cap, type NextTurns } from '../../../machines/rules/plans/turns.ts';
import type { CheckSettings } from '../../../machines/rules/view.ts';
import type { Lesson } from '../../../machines/rules/writes.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { PLANS } from '../../kube/resources.ts';
import { namedBy, poolOf } from '../../kueue/catalog.ts';
import type { PlanStatus, ProvisioningPlan } from '../../kueue/objects.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import type { LiveReads } from '../../store/live.ts';
import type { Store } from '../../store/store.ts';
import { isTurnOf } from '../../store/turn-index.ts';
import { inSlices } from '../../util/time-slices.ts';
import { conditionFor, warningsOf } from '../activation.ts';
import { StatusWriter, type Revise } from './status-writer.ts';

/** How often a turn that should end is read again, while its order is still there. */
const RECHECK_MS = 500;

export class PlanKeeper {
  /** For the plans that this worker owns. */
  #lines = new Map<string, Line>();
  #applicants = new Map<string, readonly Applicant[]>();
  readonly #writers = new Map<string, StatusWriter>();
  #isMine: (name: string) => boolean = () => false;
  #scans = 0;
  #scanning = false;

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly live: LiveReads,
  ) {
    store.on('workload', (key) => this.#notice(key));
    store.on('catalog', (changed) => this.#reconsider(changed));
  }

  assign(isMine: (name: string) => boolean): void {
    this.#isMine = isMine;
    this.#reconsider(false);
  }

  stop(): void {
    this.assign(() => false);
    for (const writer of this.#writers.values()) writer.stop();
  }

  /** Resolves once the plan's status has it. False when this job may not try a step, since another does. */
  updateCoolDowns(lesson: Lesson, uid: string): Promise<boolean> {
    return this.#writerOf(lesson.plan).updateCoolDowns(lesson, uid);
  }

  /** Read live, since the turn may have ended while this worker was paused. */
  async hasTurn({ plan: name = '' }: CheckSettings, workload: StoredWorkload, check: string): Promise<boolean> {
    const plan = await this.client.get<ProvisioningPlan>(PLANS, { name }).catch((error: unknown) => {
      if (hasCode(error, 403)) return this.store.objects.plans.get(name);
      throw error;
    });
    const isUsable = (turn: Turn): boolean => turn.check === check && isTurnOf(workload, turn) && !turn.revokedAt;
    return plan?.spec.maxInFlight === undefined || (plan.status?.turns ?? []).some(isUsable);
  }

  #checksOf(plan: string): string[] {
    return [...this.store.objects.checks]
      .flatMap(([name, check]) => (namedBy(check, PLANS) === plan ? name : []))
      .sort();
  }

  #writerOf(name: string): StatusWriter {
    const writer = this.#writers.get(name) ?? new StatusWriter(name, this.client, this.store, this.#revise);
    this.#writers.set(name, writer);
    return writer;
  }

  /** A plan that only another installation's checks name is that installation's to keep. */
  #ownedPlans(): string[] {
    const { objects, catalog } = this.store;
    const named = (ours: boolean, plan: string): boolean =>
      this.#checksOf(plan).some((name) => catalog.checks.has(name) === ours);
    return [...objects.plans.keys()].filter((plan) => this.#isMine(plan) && (named(true, plan) || !named(false, plan)));
  }

  #reconsider(viewsChanged: boolean): void {
    const owned = this.#ownedPlans();
    if (viewsChanged || String(owned) !== String([...this.#lines.keys()])) void this.#scan(owned);
    else for (const name of owned) this.#writerOf(name).wake();
  }

  async #scan(owned: readonly string[]): Promise<void> {
    const scan = ++this.#scans;
    this.#lines = new Map(owned.map((name) => [name, new Line()]));
    this.#applicants = new Map();
    this.#scanning = true;
    if (owned.length > 0)
      await inSlices(this.store.workloads.keys(), (key) => scan === this.#scans && this.#notice(key));
    if (scan !== this.#scans) return;
    this.#scanning = false;
    for (const name of owned) this.#writerOf(name).wake();
  }

  #notice(key: string): void {
    if (this.#lines.size === 0) return;
    const before = this.#applicants.get(key) ?? [];
    const after = this.#applicantsOf(key);
    if (JSON.stringify(before) === JSON.stringify(after)) return;
    for (const applicant of before) this.#lines.get(applicant.plan)?.set(idOf(applicant), undefined);
    for (const applicant of after) this.#lines.get(applicant.plan)?.set(idOf(applicant), applicant);
    if (after.length > 0) this.#applicants.set(key, after);
    else this.#applicants.delete(key);
    if (!this.#scanning) for (const { plan } of [...before, ...after]) this.#writerOf(plan).wake();
  }

  #applicantsOf(key: string): Applicant[] {
    try {
      const view = this.store.view(key);
      return view ? applicantsIn(view, this.client.now(), (plan) => this.#lines.has(plan)) : [];
    } catch {
      // Its actor throws too, and logs why. It must not stop the line.
      return [];
    }
  }

  async #nextTurns(stored: PlanStatus, line: Line, cap: Cap): Promise<NextTurns> {
    const next = nextTurns(stored, line, cap, this.client.now());
    if (next.unproven.length === 0) return next;
    const proofs = next.unproven.map(async (turn) => ((await this.live.isOver(turn)) ? idOf(turn) : []));
    const proven = new Set((await Promise.all(proofs)).flat());
    // A watch that was behind can catch up during the live reads, and show the holder only then.
    return nextTurns(stored, line, cap, this.client.now(), proven);
  }

  readonly #revise: Revise = async (plan, before) => {
    const { name } = plan.metadata;
    const line = this.#lines.get(name);
    if (!line || this.#scanning) return { status: before, againInMs: Infinity };
    const scan = this.#scans;
    const settings = this.store.settingsOfPlan(plan);
    const { maxInFlight: most } = plan.spec;
    const cap = most === undefined ? undefined : { most, checks: this.#checksOf(name), steps: settings.steps };
    const next = cap && (await this.#nextTurns(before, line, cap));
    if (scan !== this.#scans) return { status: before, againInMs: Infinity };
    const now = this.client.now();
    const pools = plan.spec.steps.map((step) => step.coolDown && poolOf(step));
    const { coolDowns, changesAt } = tidied(pools, settings.steps, before.coolDowns ?? [], now, (uid) => line.has(uid));
    const usable = conditionFor(
      plan,
      'Usable',
      settings.problem,
      { good: 'Usable', bad: 'Unusable', message: warningsOf(settings) },
      now,
    );
    const granted = next?.status.turns.filter((turn) => line.byId.get(idOf(turn))?.inLine && !turn.revokedAt);
    const status: PlanStatus = {
      conditions: usable && !settings.unreadable ? [usable] : before.conditions,
      coolDowns,
      coolingDown: coolingSteps(plan.spec.steps, coolDowns, now),
      openOrders: line.open.size,
      inLine: line.waiting.length - (granted?.length ?? 0),
      ...next?.status,
    };
    const recheckAt = next?.unproven.length ? now + RECHECK_MS : Infinity;
    return { status, againInMs: Math.min(recheckAt, changesAt, next?.changesAt ?? Infinity) - now };
  };
}
