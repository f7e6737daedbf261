/** Writes one plan's status: one write at a time, at a bounded rate, and each fenced by the version that it builds on. */
import { withLesson } from '../../../machines/rules/plans/cool-downs.ts';
import type { PlanCoolDown } from '../../../machines/rules/plans/status.ts';
import type { Lesson } from '../../../machines/rules/writes.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { PLANS } from '../../kube/resources.ts';
import { digest } from '../../kueue/canonical.ts';
import type { PlanStatus, ProvisioningPlan } from '../../kueue/objects.ts';
import type { Store } from '../../store/store.ts';
import { WorkQueue } from '../../util/work-queue.ts';

/** The status that the plan's owner wants, and when it would look again of its own accord. */
export type Revise = (plan: ProvisioningPlan, status: PlanStatus) => Promise<{ status: PlanStatus; againInMs: number }>;

interface Pending {
  readonly lesson: Lesson;
  readonly uid: string;
  readonly resolve: (accepted: boolean) => void;
  readonly reject: (error: unknown) => void;
}

/** The least time between two writes: when jobs wait on the write, and when it only brings counts up to date. */
const GAP_MS = { needed: 250, counts: 2_000 };
const RETRY_MS = 2_000;
const FIELDS = [
  'conditions',
  'turns',
  'rests',
  'cappedChecks',
  'coolDowns',
  'coolingDown',
  'openOrders',
  'inLine',
] as const;

export class StatusWriter {
  #pending: Pending[] = [];
  /** Newer than the store's, until the watch catches up. */
  #written?: { plan: ProvisioningPlan; until: number };
  #wroteAt = -Infinity;
  readonly #queue = new WorkQueue(() => this.#run(), { first: RETRY_MS, longest: RETRY_MS });
  #stopped = false;

  constructor(
    private readonly name: string,
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly revise: Revise,
  ) {}

  updateCoolDowns(lesson: Lesson, uid: string): Promise<boolean> {
    if (this.#stopped) return Promise.resolve(false);
    return new Promise((resolve, reject) => {
      this.#pending.push({ lesson, uid, resolve, reject });
      this.wake();
    });
  }

  wake(afterMs = 0): void {
    this.#queue.add(this.name, Math.max(afterMs, this.#wroteAt + GAP_MS.needed - performance.now()));
  }

  stop(): void {
    this.#stopped = true;
    void this.#queue.stop();
    for (const { resolve } of this.#pending.splice(0)) resolve(false);
  }

  async #run(): Promise<void> {
    // A write that began after this run was asked for counts too.
    if (performance.now() < this.#wroteAt + GAP_MS.needed) return this.wake();
    const lessons = this.#pending.splice(0);
    try {
      this.wake(await this.#sync(lessons));
    } catch (error) {
      this.#written = undefined;
      if (hasCode(error, 409) && !this.#stopped) {
        this.#pending.unshift(...lessons);
        return this.wake();
      }
      for (const { reject } of lessons) reject(error);
      const isGone = hasCode(error, 404) && !(await this.client.get(PLANS, { name: this.name }).catch(() => true));
      if (hasCode(error, 403, 404, 422) && !isGone)
        this.client.faults.raise(
          'plan-status',
          `cannot write the status of plans, so no turn is given (${error.message}); apply this version's CRD and role`,
        );
      throw error;
    }
  }

  #latest(): ProvisioningPlan | undefined {
    const cached = this.store.objects.plans.get(this.name);
    const { plan, until = 0 } = this.#written ?? {};
    if (cached?.metadata.resourceVersion === plan?.metadata.resourceVersion || performance.now() > until)
      this.#written = undefined;
    return cached && (this.#written?.plan ?? cached);
  }

  /** Gives the time until it should run again. */
  async #sync(lessons: readonly Pending[]): Promise<number> {
    const plan = this.#latest();
    if (!plan) {
      for (const { resolve } of lessons) resolve(false);
      return Infinity;
    }
    const before = plan.status ?? {};
    let coolDowns: readonly PlanCoolDown[] = before.coolDowns ?? [];
    const accepted = lessons.map(({ lesson, uid }) => {
      const next = withLesson(coolDowns, lesson, uid, this.client.now());
      coolDowns = next ?? coolDowns;
      return next !== undefined;
    });
    const { status, againInMs } = await this.revise(plan, { ...before, coolDowns: [...coolDowns] });
    const changed = FIELDS.filter((field) => digest(status[field]) !== digest(before[field]));
    const onlyCounts = changed.every((field) => field === 'openOrders' || field === 'inLine');
    const waitMs = this.#wroteAt + GAP_MS.counts - performance.now();
    const isPutOff = changed.length > 0 && onlyCounts && waitMs > 0;
    if (changed.length > 0 && !isPutOff)
      await this.#write(plan, Object.fromEntries(changed.map((field) => [field, status[field] ?? null])));
    for (const [index, { resolve }] of lessons.entries()) resolve(accepted[index] === true);
    return isPutOff ? Math.min(waitMs, againInMs) : againInMs;
  }

  async #write({ metadata: { name, uid, resourceVersion } }: ProvisioningPlan, status: object): Promise<void> {
    this.#wroteAt = performance.now();
    const more = { subresource: 'status', query: { fieldManager: this.store.fieldManager } };
    const plan = await this.client.merge<ProvisioningPlan>(
      PLANS,
      { name },
      { metadata: { uid, resourceVersion }, status },
      more,
    );
    this.#written = { plan, until: performance.now() + GAP_MS.needed };
    this.client.faults.clear('plan-status');
  }
}
