/** Writes a history of real Jobs move by move, for the races that a real run does not repeat on demand. */
import { check } from '../../tools/chaos/checker/checker.ts';
import type { FaultSpan } from '../../tools/chaos/checker/cluster-state.ts';
import type { Change } from '../../tools/chaos/objects.ts';
import { ZONE } from '../../tools/chaos/pools.ts';
import { build } from '../../tools/sandbox/index.ts';

export interface Shape {
  readonly pods?: number;
  readonly gpus?: number;
  readonly priority?: number;
  /** Holds it to one zone, of which this is the one being tried. */
  readonly zone?: string;
}

const timestamp = (time: number) => new Date(time).toISOString();

export class Story {
  readonly history: Change[] = [];
  readonly faults: FaultSpan[] = [];
  readonly #jobs: string[] = [];
  now = Date.UTC(2026, 0);

  /** Reserved a second after the one before, which is therefore ahead of it at the same priority. */
  job(shape: Shape = {}) {
    this.now += 1_000;
    const name = `train-${this.#jobs.length + 1}`;
    this.#jobs.push(name);
    return new Job(this, name, shape);
  }

  /** Long enough for every worker to have seen what came before. */
  pass() {
    this.now += 60_000;
  }

  store(kind: Change['kind'], object, deleted = false) {
    const revision = String(this.history.length + 1);
    object.metadata.uid ??= revision;
    object.metadata.creationTimestamp ??= timestamp(this.now);
    object.metadata.resourceVersion = revision;
    this.history.push({ kind, object: structuredClone(object), deleted, at: this.now++ });
    return object;
  }

  bind(pod, node: string) {
    pod.spec.nodeName = node;
    pod.status = { phase: 'Running', startTime: timestamp(this.now) };
    return this.#storePod(pod);
  }

  succeed(pod) {
    pod.status.phase = 'Succeeded';
    this.#storePod(pod);
  }

  delete(pod) {
    this.#storePod(pod, true);
  }

  /** As the scheduler does it. */
  preempt(pod) {
    pod.status.conditions = [{ type: 'DisruptionTarget', reason: 'PreemptionByScheduler' }];
    this.delete(this.#storePod(pod));
  }

  check() {
    return check({ history: this.history, submitted: this.#jobs, faults: this.faults, startedAt: 0 });
  }

  /** What is wrong so far, as `RULE WORKLOAD: MESSAGE`. A story need not be told to its end. */
  problems() {
    const midway = this.check().violations.filter(({ history }) => history.some((line) => line.startsWith('>')));
    return midway.map(({ rule, workload, message }) => `${rule} ${workload}: ${message}`);
  }

  #storePod(pod, deleted = false) {
    return this.store(pod.metadata.annotations ? 'Pod' : 'JobPod', pod, deleted);
  }
}

class Job {
  readonly #workload;
  readonly #queue: string;
  readonly #template;
  #zone?: string;
  #made = 0;

  constructor(
    private readonly story: Story,
    readonly name: string,
    { pods = 2, gpus = 8, priority = 0, zone }: Shape,
  ) {
    const podSet = build.podSet('main', pods, { [build.GPU]: String(gpus), cpu: String(gpus * 8) });
    this.#template = podSet.template;
    this.#queue = zone ? 'zoned' : 'anywhere';
    this.#workload = {
      metadata: { namespace: 'research', name: `job-${name}` },
      spec: { queueName: this.#queue, priority, podSets: [podSet] },
      status: { conditions: [], admissionChecks: [{ name: this.#queue, state: 'Pending', message: '' }] },
    };
    this.becomes('QuotaReserved');
    if (zone) this.tries(zone);
  }

  becomes(type: 'QuotaReserved' | 'Admitted' | 'PodsReady' | 'Finished') {
    this.#workload.status.conditions.push({ type, status: 'True', lastTransitionTime: timestamp(this.story.now) });
    this.story.store('Workload', this.#workload);
  }

  tries(zone: string) {
    this.#zone = zone;
    const steps = { [this.#queue]: { domain: { colocations: [{ key: ZONE, values: [zone] }] } } };
    this.#workload.metadata.annotations = { 'kueue-usher.dev/progress': JSON.stringify({ steps }) };
    this.story.store('Workload', this.#workload);
  }

  /** An unbound one. With `pin`, it is to take that node. */
  placeholder({ pin, zone = this.#zone }: { pin?: string; zone?: string } = {}) {
    const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [pin] }] }];
    const affinity = pin && { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    return this.story.store('Pod', {
      metadata: { name: `p${++this.#made}`, annotations: this.#stamped() },
      spec: { ...this.#template.spec, nodeSelector: { pool: 'fixed', [ZONE]: zone }, affinity },
    });
  }

  holds(...nodes: string[]) {
    return nodes.map((node) => this.story.bind(this.placeholder(), node));
  }

  #stamped() {
    const stamp = { workload: `job-${this.name}`, check: this.#queue, attempt: 1, step: 1, evictions: 0 };
    return { 'kueue-usher.dev/stamp': JSON.stringify(stamp) };
  }

  template() {
    return this.story.store('PodTemplate', { metadata: { name: 'template', annotations: this.#stamped() } });
  }

  budget() {
    const labels = { 'kueue-usher.dev/order': `job-${this.name}-abc` };
    return this.story.store('PodDisruptionBudget', { metadata: { name: 'budget', labels } });
  }

  ready(nodeSelector: object = { pool: 'fixed', [ZONE]: this.#zone }) {
    Object.assign(this.#workload.status.admissionChecks[0], { state: 'Ready', podSetUpdates: [{ nodeSelector }] });
    this.story.store('Workload', this.#workload);
  }

  /** Holds these nodes, and is admitted. Gives its placeholders. */
  isAdmittedOn(...nodes: string[]) {
    const placeholders = this.holds(...nodes);
    this.ready();
    this.becomes('Admitted');
    return placeholders;
  }

  /** An unbound one of its own. */
  pod() {
    const metadata = { name: `pod${++this.#made}`, labels: { 'batch.kubernetes.io/job-name': this.name } };
    return this.story.store('JobPod', { metadata, spec: { ...this.#template.spec } });
  }

  /** Its pods preempt its placeholders on these nodes. Gives the pods. */
  runsOn(...nodes: string[]) {
    return this.isAdmittedOn(...nodes).map((placeholder) => {
      const pod = this.pod();
      this.story.preempt(placeholder);
      return this.story.bind(pod, placeholder.spec.nodeName);
    });
  }
}
