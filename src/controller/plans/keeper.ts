/** Keeps the status of each plan. Its owner hands out turns and counts; any worker adds what its orders have taught. */
import type { CheckSettings } from '../../../machines/rules/view.ts';
import type { Lesson } from '../../../machines/rules/writes.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { PLANS } from '../../kube/resources.ts';
import type { PlanStatus, ProvisioningPlan } from '../../kueue/objects.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { inSlices } from '../../slices.ts';
import { conditionFor, warningsOf } from '../activation.ts';
import type { LiveReads } from '../live.ts';
import { isTurnOf, type Store } from '../store.ts';
import { coolingSteps, nextChange, tidied } from './cool-downs.ts';
import { Line, applicantsIn, idOf, type Applicant } from './line.ts';
import { StatusWriter, type Revise } from './status-writer.ts';
import { Turns } from './turns.ts';

const RECHECK_MS = 500;
/** A job that has claimed the try of a step may take this long to show in the line. */
const TRIAL_GRACE_MS = 5_000;

export class PlanKeeper {
  /** For the plans that this worker owns. */
  #lines = new Map<string, Line>();
  #applicants = new Map<string, readonly Applicant[]>();
  readonly #writers = new Map<string, StatusWriter>();
  readonly #absentSince = new Map<string, number>();
  readonly #turns: Turns;
  #isMine: (name: string) => boolean = () => false;
  #scans = 0;
  #scanning = false;

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    live: LiveReads,
  ) {
    this.#turns = new Turns(client, store, live);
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
  teach(lesson: Lesson, uid: string): Promise<boolean> {
    return this.#writerOf(lesson.plan).teach(lesson, uid);
  }

  /** Read live, since the turn may have ended while this worker was paused. */
  async hasTurn({ plan: name = '' }: CheckSettings, workload: StoredWorkload, check: string): Promise<boolean> {
    const plan = await this.client.get<ProvisioningPlan>(PLANS, { name }).catch((error: unknown) => {
      if (hasCode(error, 403)) return this.store.objects.plans.get(name);
      throw error;
    });
    const turns = plan?.status?.turns ?? [];
    return (
      plan?.spec.maxInFlight === undefined || turns.some((turn) => turn.check === check && isTurnOf(workload, turn))
    );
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
      [...objects.checks].some(
        ([name, { spec }]) =>
          catalog.checks.has(name) === ours && spec?.parameters?.kind === PLANS.kind && spec.parameters.name === plan,
      );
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

  #isTrying(line: Line, uid: string): boolean {
    const isThere = [...line.byId.values()].some((applicant) => applicant.uid === uid);
    const since = isThere ? Infinity : (this.#absentSince.get(uid) ?? performance.now());
    const isTrying = performance.now() - since < TRIAL_GRACE_MS;
    if (isThere || !isTrying) this.#absentSince.delete(uid);
    else this.#absentSince.set(uid, since);
    return isTrying;
  }

  readonly #revise: Revise = async (plan, before) => {
    const line = this.#lines.get(plan.metadata.name);
    if (!line || this.#scanning) return { status: before, againInMs: Infinity };
    const scan = this.#scans;
    const { maxInFlight } = plan.spec;
    const next = maxInFlight === undefined ? undefined : await this.#turns.next(before.turns ?? [], line, maxInFlight);
    if (scan !== this.#scans) return { status: before, againInMs: Infinity };
    const now = this.client.now();
    const coolDowns = tidied(plan, before.coolDowns ?? [], now, (uid) => this.#isTrying(line, uid));
    const settings = this.store.settingsOfPlan(plan);
    const usable = conditionFor(
      plan,
      'Usable',
      settings.problem,
      { good: 'Usable', bad: 'Unusable', message: warningsOf(settings) },
      now,
    );
    const granted = next?.turns.filter((turn) => line.byId.get(idOf(turn))?.inLine && !turn.revokedAt);
    const status: PlanStatus = {
      conditions: usable && !settings.unreadable ? [usable] : before.conditions,
      turns: next?.turns,
      coolDowns,
      coolingDown: coolingSteps(plan, coolDowns, now),
      openOrders: line.open.size,
      inLine: line.waiting.length - (granted?.length ?? 0),
    };
    const isUnsettled = next?.unsettled || this.#absentSince.size > 0;
    return { status, againInMs: Math.min(isUnsettled ? RECHECK_MS : Infinity, nextChange(coolDowns, now) - now) };
  };
}
