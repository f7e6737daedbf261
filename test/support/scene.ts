/** One test's corner of a cluster. Unless told otherwise, everything here is about its Workload `train`. */
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf, isConditionTrue, type CheckStatus, type ProvisioningPlan } from '../../src/kueue/objects.ts';
import type { AdmissionCheck } from '../../src/kueue/objects.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { CONSUME_ANNOTATION } from '../../src/providers/provisioning-request/order.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { auditedCalls, isWrite, type KubeEvent, type Mirror, type PodTemplate } from './record.ts';

const { build } = sandbox;

type ConfigSpec = Parameters<typeof build.config>[1];

type WorkloadOptions = Parameters<typeof build.workload>[1] & { readonly priority?: number };

export interface SceneOptions {
  readonly config?: ConfigSpec;
  /** Makes the check name a plan. A step that names a config gets one of its own, with that name as its class. */
  readonly plan?: ProvisioningPlan['spec'];
  readonly controllerName?: string;
  /** The Workload's name. */
  readonly name?: string;
  /** Where there is a scheduler, these are made for the test unless it says no. */
  readonly queues?: boolean;
  readonly jobOwner?: boolean;
}

export const NO_BACKOFF = { retryStrategy: { backoffBaseSeconds: 0 } };

/** What a scene needs of its world. */
export interface Stage {
  readonly cluster: sandbox.Cluster;
  readonly client: sandbox.Cluster['client'];
  readonly options: { readonly scheduler?: string };
  readonly worker?: sandbox.WorkerProcess;
  readonly workloads: Mirror<Workload>;
  readonly requests: Mirror<ProvisioningRequest>;
  readonly templates: Mirror<PodTemplate>;
  readonly events: Mirror<KubeEvent>;
  readonly checks: Mirror<AdmissionCheck>;
  onStop(stop: () => unknown): void;
  scene(options?: SceneOptions): Promise<Scene>;
}

export class Scene {
  /** Also the name of its config or plan, and of its ClusterQueue. */
  readonly check: string;
  readonly ref: { namespace: string; name: string };

  constructor(
    readonly world: Stage,
    readonly namespace: string,
    readonly options: SceneOptions,
    check = `prov-${namespace}`,
  ) {
    this.check = check;
    this.ref = { namespace, name: options.name ?? 'train' };
  }

  get client() {
    return this.world.client;
  }

  async create() {
    const { plan, config, controllerName, queues = true, jobOwner = true } = this.options;
    const steps = plan?.steps.map((step) => ({ ...step, config: step.config && `${this.check}-${step.config}` })) ?? [];
    const settings = plan
      ? [
          ...plan.steps.flatMap((step, index) =>
            step.config ? build.config(steps[index]!.config!, { ...config, provisioningClassName: step.config }) : [],
          ),
          build.plan(this.check, { ...plan, steps }),
        ]
      : [build.config(this.check, config)];
    await this.add(
      build.namespace(this.namespace),
      ...settings,
      build.check(this.check, { controllerName, plan: plan && this.check }),
    );
    if (!this.world.options.scheduler) return this;
    if (queues) await this.add(...build.queues(this.check, { namespace: this.namespace, checks: [this.check] }));
    if (jobOwner) this.world.onStop((await sandbox.startJobOwner(this.client, { namespace: this.namespace })).stop);
    return this;
  }

  /** The same scene, about another Workload. */
  about(name: string, namespace = this.namespace) {
    return new Scene(this.world, namespace, { ...this.options, name }, this.check);
  }

  /** About the Workloads `w1` to `wN`. */
  several(count: number) {
    return Array.from({ length: count }, (_, index) => this.about(`w${index + 1}`));
  }

  add(...objects: Parameters<typeof sandbox.createAll>[1][]) {
    return sandbox.createAll(this.client, ...objects);
  }

  /** Another check, with a config of its name: ours, unless a controller is named. */
  async addCheck(suffix: string, controllerName?: string, config?: ConfigSpec) {
    const name = `${this.check}-${suffix}`;
    await this.add(build.config(name, config), build.check(name, { controllerName }));
    return name;
  }

  submit({ priority, ...options }: WorkloadOptions = {}, name = this.ref.name) {
    const workload = build.workload(name, { namespace: this.namespace, queue: this.check, ...options });
    return this.add({ ...workload, spec: { ...(workload.spec as object), priority } });
  }

  reserve(reservation: sandbox.Reservation = {}) {
    return sandbox.reserve(this.client, this.ref, { checks: [this.check], ...reservation });
  }

  /** Submits, and reserves unless a scheduler will. */
  async arrive(options?: WorkloadOptions, reservation?: sandbox.Reservation) {
    await this.submit(options);
    if (!this.world.options.scheduler) await this.reserve(reservation);
  }

  /** Arrives, and waits for the first request. */
  async start(options?: WorkloadOptions, reservation?: sandbox.Reservation) {
    await this.arrive(options, reservation);
    return this.request();
  }

  /** From nothing to a running job. */
  async run(options?: WorkloadOptions, reservation?: sandbox.Reservation) {
    await this.start(options, reservation);
    await this.answer('Provisioned');
    await this.checkIs('Ready');
    if (!this.world.options.scheduler) await sandbox.admit(this.client, this.ref);
    await this.untilTrue('Admitted');
    return this.request();
  }

  play(move: sandbox.Move) {
    return sandbox.play(this.client, this.ref, move);
  }

  /** A write by another check's controller. */
  async setCheck(check: Partial<CheckStatus> & { name: string }) {
    const entry = { message: '', lastTransitionTime: new Date().toISOString(), ...check };
    const object = { metadata: this.ref, status: { admissionChecks: [entry] } };
    await this.client.apply(kinds.WORKLOADS, object, `controller-of-${check.name}`, { subresource: 'status' });
  }

  editConfig(spec: object, name = this.check) {
    return this.client.merge(kinds.CONFIGS, { name }, { spec });
  }

  editPlan(spec: object) {
    return this.client.merge(kinds.PLANS, { name: this.check }, { spec });
  }

  async planStatus() {
    return (await this.client.get<ProvisioningPlan>(kinds.PLANS, { name: this.check }))?.status;
  }

  /** Waits until this Workload's first attempt has a request of that class. */
  atStep(className: string) {
    return this.until(`${this.ref.name} to be at step ${className}`, () => {
      const request = this.world.requests.get(this.namespace, this.requestName());
      return request?.spec.provisioningClassName === className && request;
    });
  }

  requestName(attempt = 1, check = this.check) {
    return `${this.ref.name}-${check}-${attempt}`;
  }

  request(name = this.requestName()) {
    return this.until(`request ${name}`, () => this.world.requests.get(this.namespace, name));
  }

  async answer(type: sandbox.Answer['type'], more: Partial<sandbox.Answer> = {}, name = this.requestName()) {
    await this.request(name);
    return sandbox.answer(this.client, { namespace: this.namespace, name }, { type, ...more });
  }

  async templateOf(request: { spec: { podSets: { podTemplateRef: { name: string } }[] } }, index = 0) {
    const { name } = request.spec.podSets[index]!.podTemplateRef;
    return this.until(`template ${name}`, () => this.world.templates.get(this.namespace, name));
  }

  get workload() {
    return this.world.workloads.get(this.namespace, this.ref.name)!;
  }

  get versions() {
    return this.world.workloads
      .history(this.namespace)
      .flatMap(({ object }) => (object.metadata.name === this.ref.name ? object : []));
  }

  get requests() {
    return this.world.requests.in(this.namespace);
  }

  get templates() {
    return this.world.templates.in(this.namespace);
  }

  get created() {
    return this.world.requests.created(this.namespace);
  }

  /** The class of each request that this Workload has had. */
  get classes() {
    const own = this.created.filter(({ metadata }) => metadata.name.startsWith(`${this.ref.name}-${this.check}-`));
    return own.map(({ spec }) => spec.provisioningClassName);
  }

  /** usher's events, as `Type Reason: note`. */
  get events() {
    const ours = this.world.events
      .created(this.namespace)
      .filter((event) => event.reportingController === 'kueue-usher');
    return ours.map(({ type, reason, note }) => `${type} ${reason}: ${note}`);
  }

  get calls() {
    return auditedCalls(this.world.cluster).filter(({ namespace }) => namespace === this.namespace);
  }

  /** usher's writes here, events aside. */
  get writes() {
    return this.calls.filter((call) => isWrite(call) && call.what !== 'create events').map(({ what }) => what);
  }

  status(check = this.check) {
    return this.workload?.status?.admissionChecks?.find(({ name }) => name === check);
  }

  consumes(check = this.check) {
    return this.status(check)?.podSetUpdates?.[0]?.annotations[CONSUME_ANNOTATION];
  }

  condition(type: string) {
    return this.workload && conditionOf(this.workload, type);
  }

  async until<T>(what: string, probe: () => T) {
    try {
      return await sandbox.waitFor(what, probe, { everyMs: 20, timeoutMs: 60_000 });
    } catch (cause) {
      const logs = this.world.worker?.logs.filter((line) => line.includes(`"${this.namespace}/`)).slice(-12);
      const state = {
        status: this.workload?.status,
        requests: this.requests.map(({ metadata }) => metadata.name),
        logs,
      };
      throw new Error(`Timed out waiting for ${what}: ${JSON.stringify(state).slice(0, 5_000)}`, { cause });
    }
  }

  checkIs(state: string, check = this.check) {
    return this.until(`${check} to be ${state}`, () => this.status(check)?.state === state && this.status(check));
  }

  checkSays(text: string | RegExp, check = this.check) {
    const matches = (message?: string) => (typeof text === 'string' ? message === text : text.test(message ?? ''));
    return this.until(`${check} to say ${text}`, () => matches(this.status(check)?.message) && this.status(check));
  }

  untilTrue(type: string) {
    return this.until(type, () => isConditionTrue(this.workload ?? {}, type) && this.condition(type));
  }

  event(text: string) {
    return this.until(`event ${text}`, () => this.events.find((event) => event.includes(text)));
  }

  /** For asserting what a moment's passing does, or does not do. */
  past(time: string, plusMs = 0) {
    return this.until(`${plusMs} ms after ${time}`, () => Date.now() > Date.parse(time) + plusMs);
  }

  deactivated() {
    return this.until('deactivation', () => this.workload?.spec?.active === false);
  }

  swept() {
    return this.until('no request or template', () => this.requests.length + this.templates.length === 0);
  }

  /**
   * For asserting that nothing happens. A bystander goes from reservation to Ready and is
   * swept, which takes usher through every watch and past all that was queued before.
   */
  async settle() {
    const other = await this.world.scene({ controllerName: this.options.controllerName });
    await other.run();
    await sandbox.finish(this.client, other.ref);
    await other.until('its request to go', () => other.requests.length === 0);
  }
}
