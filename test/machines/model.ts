/** A Workload and its objects as plain views: the other parties' moves, and what each of usher's writes does. */
import type { CheckSettings, CheckState, CheckView, ConfigView, Lifecycle, View, Write } from '../../machines/index.ts';
import type { Answer, Lesson, Outcome, PodSetUpdate, Room, SameDomain, Step } from '../../machines/index.ts';
import type { Occupancy } from '../../machines/index.ts';
import type { ObjectView, OrderView, RequestView, StatusChange, WorkloadView } from '../../machines/index.ts';
import { asListed, asNumbered } from '../../machines/rules/numbering.ts';
import { withLesson } from '../../machines/rules/plans/cool-downs.ts';
import { FOLLOW_LABEL } from '../../machines/rules/pod-set-updates.ts';
import { withStepRecord } from '../../machines/rules/progress.ts';
import { NO_CAPACITY, resetMessage, timestamp } from '../../machines/rules/text.ts';
import { isTrue } from '../../machines/rules/view.ts';
import { decide } from '../../machines/workload/chart.ts';
import { PROGRESS_ANNOTATION, progressText, readProgress } from '../../src/kueue/progress.ts';
import { CONSUME_ANNOTATION, requestAsOrder } from '../../src/providers/provisioning-request/order.ts';

export function config(name: string, more: Partial<ConfigView> = {}): ConfigView {
  const retryStrategy = { backoffLimitCount: 1, backoffBaseSeconds: 60, backoffMaxSeconds: 1800 };
  return { name, className: name, parameters: {}, managedResources: [], nodeSelector: {}, retryStrategy, ...more };
}

const PLACED = 'kueue-usher.dev/order';
const START = 1_000_000_000_000;
const timeout = { text: '5m', milliseconds: 300_000 };

/** A step of placeholders that keeps a job in one of three zones. */
export function zoned(name: string, more: Partial<Step> = {}, sameDomain: Partial<SameDomain> = {}): Step {
  const shaping = { sameDomain: { key: 'zone', values: ['a', 'b', 'c'], ...sameDomain } };
  return { config: config(name), providers: ['Placeholders'], readyWhen: 'Placed', shaping, timeout, ...more };
}

export const coolDownOf = (pool: string) => ({ text: '10m', milliseconds: 600_000, pool, failures: [] });

/** A step of placeholders on the flavor of its name. */
export function onFlavor(flavor: string, more: Partial<Step> = {}): Step {
  return { config: config(flavor), providers: ['Placeholders'], readyWhen: 'Placed', flavor, timeout, ...more };
}

export const FLAVORS = ['reserved', 'spot', 'on-demand'];
export const RECOVER_WITHIN = { text: '1m', milliseconds: 60_000 };

export const SETTINGS = {
  flavors: {
    plan: 'flavors',
    steps: [
      onFlavor('reserved', { recoverWithin: RECOVER_WITHIN }),
      onFlavor('spot', { recoverWithin: RECOVER_WITHIN }),
      onFlavor('on-demand'),
    ],
    onFailure: [],
  },
  zones: {
    plan: 'zones',
    steps: [
      zoned('spot', { coolDown: coolDownOf('spot') }),
      zoned('requested', { providers: undefined, readyWhen: undefined }, { values: ['b', 'c'] }),
    ],
    onFailure: [],
  },
  slices: {
    plan: 'zones',
    steps: [
      zoned('spot', { coolDown: coolDownOf('spot') }, { values: undefined }),
      zoned('sliced', { timeout: undefined }, { per: 'Slice' }),
    ],
    onFailure: [],
  },
  plain: { steps: [{ config: config('a') }], onFailure: [] },
  edited: { steps: [{ config: config('b', { nodeSelector: { pool: 'Pool' } }) }], onFailure: [] },
  unneeded: { steps: [{ config: config('a', { managedResources: ['example.com/tpu'] }) }], onFailure: [] },
  missing: { steps: [], onFailure: [], problem: 'not found' },
  plan: {
    plan: 'gpus',
    steps: [{ config: config('a'), timeout }, { config: config('b') }, { config: config('c'), timeout }],
    onFailure: [
      { reason: 'Quota', action: 'Reject' },
      { reason: 'Busy', action: 'Retry' },
    ],
  },
  capped: {
    plan: 'gpus',
    maxInFlight: 1,
    steps: [{ config: config('a'), timeout }, { config: config('b') }],
    onFailure: [],
  },
  placed: {
    plan: 'pools',
    steps: [
      { config: config('spot'), providers: ['Placeholders'], shaping: { nodeSelector: { pool: 'spot' } }, timeout },
      { config: config('b'), providers: ['ProvisioningRequest', 'Placeholders'], timeout },
    ],
    onFailure: [],
  },
  cooling: {
    plan: 'gpus',
    steps: [
      {
        config: config('a'),
        timeout,
        coolDown: {
          ...timeout,
          pool: 'a',
          failures: [
            { until: START + 600_000, reason: 'Timeout', demand: [{ constraints: '', count: 2, requests: {} }] },
          ],
        },
      },
      { config: config('b') },
    ],
    onFailure: [],
  },
} satisfies Record<string, CheckSettings>;

export class Model {
  now = START;
  /** The free nodes. As in a worker, a change to them gives no new view. */
  rooms: Room[] = [];
  /** What the last Ready gave the job's pods. */
  updates: readonly PodSetUpdate[] = [];
  readonly outcomes: Outcome[] = [];
  /** The flavors that Kueue may choose from, in its order. */
  quota = FLAVORS;
  #view!: View;
  /** The orders of the second provider. */
  #gangs: OrderView[] = [];
  #serial = 0;
  #tookFreeNodes = false;

  get view() {
    return this.#view;
  }

  set view(view: View) {
    const orders = [...view.requests.map((request) => requestAsOrder(request)), ...this.#gangs];
    this.#view = { ...view, orders };
    if (!Object.values(view.workload.progress?.steps ?? {}).some(({ freeNodes }) => freeNodes) && !this.#tookFreeNodes)
      return;
    // As the store does.
    this.#tookFreeNodes = true;
    const checks = new Map([...view.catalog.checks].map(([name, settings]) => [name, asListed(settings)]));
    this.#view = asNumbered({ ...view, orders, catalog: { ...view.catalog, checks } });
  }

  /** `ours` maps each check of ours to its settings. A check `theirs` is listed beside them if asked for. */
  constructor(lifecycle: Lifecycle, ours: Record<string, CheckSettings>, theirs = false) {
    const checks = [...Object.keys(ours), ...(theirs ? ['theirs'] : [])].map((name): CheckView => ({
      name,
      state: 'Pending',
      message: '',
      since: this.now,
      retryCount: 0,
      hasPodSetUpdates: false,
      ownsPodSetUpdates: false,
      ownsRetryCount: false,
    }));
    const workload: WorkloadView = {
      ...{
        namespace: 'default',
        name: 'train',
        uid: 'w',
        resourceVersion: '0',
        createdAt: this.now,
        active: true,
        deleting: false,
      },
      ...{
        parameters: {},
        podSets: [{ name: 'main', count: 2, resources: ['gpu'], flavors: [], replicas: 2 }],
        evictions: 0,
        assignment: '',
      },
      ...{ conditions: {}, checks, hasRequeueState: false, ownsRequeueAt: false, ownsDeactivationTarget: false },
    };
    this.view = {
      lifecycle,
      catalog: { checks: new Map(Object.entries(ours)), flavors: new Map() },
      workload,
      requests: [],
      templates: [],
      rooms: (_, { terms }) => this.rooms.filter(({ labels }) => (labels.pool ?? terms?.name) === terms?.name),
    };
    if (Object.values(ours).some(({ steps }) => steps.some(({ flavor }) => flavor))) this.setFlavors([FLAVORS]);
  }

  /** The queue's resource groups. By default each flavor has the label `pool`, with its name. */
  setFlavors(groups: string[][], labels: Record<string, Record<string, string>> = {}) {
    const flavors = groups
      .flat()
      .map((name) => [name, { name, nodeLabels: labels[name] ?? { pool: name }, tolerations: [] }] as const);
    const catalog = { ...this.view.catalog, flavors: new Map(flavors), queues: new Map([['queue', groups]]) };
    this.view = { ...this.view, catalog };
  }

  /** As Kueue chooses. With `stale`, from a copy that has no steering yet. */
  #chooseFlavor(stale: boolean) {
    const { avoids = [] } = (!stale && this.workload.steering) || {};
    const labelsOf = (name: string) => this.view.catalog.flavors.get(name)?.nodeLabels ?? {};
    return this.quota.find((name) => avoids.every(({ key, values }) => !values!.includes(labelsOf(name)[key]!)));
  }

  /** An admitted job's two pods are on `nodes`. */
  runOn(nodes: string[], more: Partial<Occupancy> = {}) {
    const placed = nodes.length;
    const occupancy = {
      nodes,
      vacated: [],
      lost: [],
      placed,
      unplaced: 2 - placed,
      succeeded: 0,
      running: [placed],
      ...more,
    };
    if (isTrue(this.workload, 'Admitted')) this.view = { ...this.view, occupancy };
  }

  get workload() {
    return this.view.workload;
  }

  edit(change: Partial<WorkloadView>) {
    this.view = { ...this.view, workload: { ...this.workload, ...change, resourceVersion: String(++this.#serial) } };
  }

  set(type: string, status: boolean, reason = type, message = '') {
    this.edit({ conditions: { ...this.workload.conditions, [type]: { status, reason, message, since: this.now } } });
  }

  editCheck(name: string, change: Partial<CheckView>) {
    this.edit({ checks: this.workload.checks.map((check) => (check.name === name ? { ...check, ...change } : check)) });
  }

  setCheck(name: string, state: CheckState, more: Partial<CheckView> = {}) {
    this.editCheck(name, { state, since: this.now, ...more });
  }

  configure(name: string, settings: CheckSettings) {
    this.view = {
      ...this.view,
      catalog: { ...this.view.catalog, checks: new Map(this.view.catalog.checks).set(name, settings) },
    };
  }

  reserve(assignment = 'first', { stale = false } = {}) {
    const { active, conditions, requeueAt = 0, checks } = this.workload;
    const waits = checks.some(({ state }) => state === 'Retry' || state === 'Rejected');
    if (
      !active ||
      waits ||
      conditions.Requeued?.status === false ||
      requeueAt > this.now ||
      isTrue(this.workload, 'QuotaReserved')
    )
      return;
    const flavor = this.view.catalog.queues && this.#chooseFlavor(stale);
    if (this.view.catalog.queues && !flavor) return;
    const podSets = this.workload.podSets.map((podSet) => ({ ...podSet, flavors: [flavor!] }));
    this.edit(flavor ? { assignment: `${assignment} ${flavor}`, clusterQueue: 'queue', podSets } : { assignment });
    this.set('QuotaReserved', true);
    this.set('Evicted', false);
  }

  admit() {
    if (isTrue(this.workload, 'QuotaReserved') && this.workload.checks.every(({ state }) => state === 'Ready'))
      this.set('Admitted', true);
  }

  /** As Kueue's core does it, unless `reset` is false: what usher applied survives. */
  evict(reason = 'Preempted', reset = true) {
    if (isTrue(this.workload, 'Evicted')) return;
    this.set('Evicted', true, reason);
    this.edit({ evictions: this.workload.evictions + 1 });
    for (const { name, state, retryCount, ownsRetryCount } of reset ? this.workload.checks : []) {
      const count = state === 'Retry' ? retryCount + 1 : ownsRetryCount ? retryCount : 0;
      if (state !== 'Pending') this.setCheck(name, 'Pending', { message: resetMessage(state), retryCount: count });
    }
  }

  release() {
    const evicted = this.workload.conditions.Evicted;
    if (!isTrue(this.workload, 'QuotaReserved')) return;
    this.set('QuotaReserved', false);
    this.set('Admitted', false);
    this.edit({ assignment: '' });
    if (this.view.occupancy) this.view = { ...this.view, occupancy: undefined };
    if (evicted?.status) this.set('Requeued', evicted.reason === 'Preempted', evicted.reason);
  }

  answer(type: string, reason = type, index = 0, details = {}) {
    const condition = { status: true, reason, message: `${reason} happened`, since: this.now };
    const requests = this.view.requests.map((request, at) =>
      at === index
        ? {
            ...request,
            details,
            conditions: { ...request.conditions, [type]: condition },
            resourceVersion: String(++this.#serial),
          }
        : request,
    );
    this.view = { ...this.view, requests };
  }

  #editGangs(change: Partial<OrderView>) {
    const resourceVersion = String(++this.#serial);
    this.#gangs = this.#gangs.map((gang) => ({ ...gang, ...change, resourceVersion }));
    this.view = { ...this.view };
  }

  /** Every gang has all its machines, or lacks one. */
  place(all: boolean, more: Partial<Answer> = {}) {
    const answer = { kind: all ? 'arrived' : 'waiting', reason: '', message: `${all ? 2 : 1} of 2 placed` } as const;
    this.#editGangs({ answer: { ...answer, ...more }, arrivedAt: all ? this.now : undefined });
  }

  /** The autoscaler has refused every gang, and nothing is on its way. */
  runShort(shortIn?: string) {
    this.place(false, { stalled: true, shortIn, causes: [{ reason: NO_CAPACITY, message: 'none left' }] });
  }

  /** Every gang has a placeholder that must go. */
  needRepair() {
    this.#editGangs({ repair: { id: String(++this.#serial) } });
  }

  /** As the plan's status takes it. False when another job has claimed the try. */
  learn(lesson?: Lesson, uid = this.workload.uid) {
    for (const [name, settings] of this.view.catalog.checks) {
      const step = lesson && settings.plan === lesson.plan ? settings.steps[lesson.step - 1] : undefined;
      if (!lesson || !step?.coolDown) continue;
      const known = step.coolDown.failures.map((each) => ({
        ...lesson,
        domain: undefined,
        ...each,
        until: timestamp(each.until),
      }));
      const failures = withLesson(known, lesson, uid, this.now)?.map((each) => ({
        ...each,
        until: Date.parse(each.until),
      }));
      if (!failures) return false;
      const steps = settings.steps.with(lesson.step - 1, { ...step, coolDown: { ...step.coolDown, failures } });
      this.configure(name, { ...settings, steps });
    }
    return true;
  }

  giveTurn(has = true) {
    this.view = { ...this.view, turns: has ? ['prov'] : undefined };
  }

  command(verb: 'skip' | 'extend' | 'retry', to?: string) {
    const by = { text: '1m', milliseconds: 60_000 };
    this.edit({ command: { id: String(++this.#serial), verb, by, to, expiresAt: this.now + 20_000 } });
  }

  limitWait(milliseconds: number) {
    this.edit({ maxWait: { text: `${milliseconds}ms`, milliseconds } });
  }

  /** As the writer records a creation that the API server refused. */
  refuse() {
    const { stamp } = decide(this.view, this.now).writes.find((write) => write.kind === 'create') ?? {};
    if (!stamp) return;
    const { check, evictions, assignment, attempt, step, previous } = stamp;
    const record = { evictions, assignment, attempt, step, previous, refused: true };
    this.editCheck(check, { message: 'Error creating it' });
    this.#applyStatus({ progress: withStepRecord(this.workload, check, record) });
  }

  remove(uid?: string) {
    const stays = (object: ObjectView) => object.uid !== uid;
    this.#gangs = this.#gangs.filter(stays);
    this.view = {
      ...this.view,
      requests: this.view.requests.filter(stays),
      templates: this.view.templates.filter(stays),
    };
  }

  apply(write: Write) {
    const outcomes = write.kind === 'status' ? write.outcomes : write.kind === 'delete' ? (write.outcome ?? []) : [];
    for (const outcome of [outcomes].flat()) {
      this.outcomes.push(outcome);
      this.learn(outcome.lesson);
    }
    if (write.kind === 'delete') this.learn(write.lesson);
    if (write.kind === 'status') this.#applyStatus(write.change);
    else if (write.kind === 'repair') this.#editGangs({ repair: undefined });
    else if (write.kind === 'delete') this.remove(write.uid);
    else if (write.kind === 'deactivate') this.edit({ active: false });
    else if (write.kind === 'steer') {
      if (isTrue(this.workload, 'QuotaReserved')) throw new Error('pod sets cannot change while there is quota');
      this.edit({ steering: write.steering });
    } else if (write.kind === 'clear') {
      const { DeactivationTarget: _target, ...conditions } = this.workload.conditions;
      const checks = this.workload.checks.map((check) => ({ ...check, retryCount: 0, ownsRetryCount: false }));
      this.edit({
        conditions,
        checks,
        hasRequeueState: false,
        requeueAt: undefined,
        ownsRequeueAt: false,
        ownsDeactivationTarget: false,
      });
    } else if (this.learn(write.trial)) {
      const { stamp, config, parameters } = write;
      const object = (name: string): ObjectView => ({ name, uid: String(++this.#serial), deleting: false, stamp });
      const [name, template] = [
        `train-${stamp.check}-${stamp.attempt}`,
        `ppt-${stamp.check}-${stamp.attempt}-${stamp.step}`,
      ];
      const { requests, templates } = this.view;
      const request: RequestView = {
        ...object(name),
        resourceVersion: '0',
        createdAt: this.now,
        className: config.className,
        parameters,
        templates: [template],
        conditions: {},
        details: {},
      };
      const isGang = write.provider === 'Placeholders';
      if (isGang && !write.templatesOnly) {
        const gang = { ...requestAsOrder(request), ...object(`gang-${stamp.check}-${stamp.step}`), templates: [] };
        this.#gangs.push({
          ...gang,
          provider: 'Placeholders',
          annotations: { [PLACED]: gang.name },
          handOverMs: 10_000,
        });
      }
      this.view = {
        ...this.view,
        templates: templates.some((other) => other.name === template) ? templates : [...templates, object(template)],
        requests:
          isGang || write.templatesOnly || requests.some((other) => other.name === name)
            ? requests
            : [...requests, request],
      };
    }
  }

  #applyStatus({ checks = [], condition, eviction, requeue, progress, command }: StatusChange) {
    if (progress) this.edit({ progress: readProgress({ [PROGRESS_ANNOTATION]: progressText(progress, this.now) }) });
    if (command) this.edit({ command: undefined, active: this.workload.active || command.reactivates });
    for (const { name, state, message, since = this.now, podSetUpdates, retryCount, requeueAfterSeconds } of checks) {
      this.editCheck(name, { state, message, since });
      const { [CONSUME_ANNOTATION]: request, [PLACED]: gang } = podSetUpdates?.[0]?.annotations ?? {};
      const [consumes, placed] = [request ?? gang, gang !== undefined];
      if (podSetUpdates) {
        const followed = podSetUpdates.some(({ labels = {} }) => FOLLOW_LABEL in labels);
        const hasPodSetUpdates = podSetUpdates.length > 0;
        this.editCheck(name, { consumes, placed, followed, hasPodSetUpdates, ownsPodSetUpdates: true });
        this.updates = podSetUpdates;
      }
      if (retryCount !== undefined) this.editCheck(name, { retryCount, ownsRetryCount: true });
      if (requeueAfterSeconds !== undefined) this.editCheck(name, { requeueAfterSeconds });
    }
    if (condition) this.set(condition.type, true, condition.reason, condition.message);
    if (condition?.type === 'DeactivationTarget') this.edit({ ownsDeactivationTarget: true });
    if (eviction) this.edit({ evictions: this.workload.evictions + 1 });
    if (requeue === undefined) return;
    const at =
      requeue && Math.max(this.workload.requeueAt ?? 0, requeue.at ?? 0, this.now + 1000 * (requeue.afterSeconds ?? 0));
    this.edit({ requeueAt: at ?? undefined, hasRequeueState: at !== null, ownsRequeueAt: at !== null });
  }
}
