/** A scene's orders as an autoscaler sees them, whichever provider made them. */
import type { V1PodSpec } from '@kubernetes/client-node';
import * as kinds from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Mirror } from './record.ts';
import type { Scene } from './scene.ts';

const { build } = sandbox;

export const PROVIDERS = ['ProvisioningRequest', 'Placeholders'] as const;
export type Provider = (typeof PROVIDERS)[number];
export const FUSE = 'example.com/fuse';
export const DRA_GPU = 'example.com/dra-gpu';

export interface OrderedPods {
  readonly count: number;
  readonly spec: V1PodSpec;
  readonly labels?: Record<string, string>;
}

export interface PlanOptions {
  readonly steps?: readonly object[];
  readonly managedResources?: string[];
  readonly podSetMergePolicy?: 'IdenticalWorkloadSchedulingRequirements';
}

function stampOf({ metadata }: kinds.KubeObject): { workload: string; namespace?: string } {
  return JSON.parse(metadata.annotations?.['kueue-usher.dev/stamp'] ?? '{}');
}

export class Orders {
  readonly check: string;

  constructor(
    readonly scene: Scene,
    readonly provider: Provider,
    readonly pods: Mirror<sandbox.Pod>,
  ) {
    this.check = `${scene.check}-plan`;
  }

  get #hasKueue() {
    return this.scene.world.options.scheduler === 'kueue';
  }

  /** A plan on this provider, its check, and the queue that `scene.submit` uses. */
  async create({ steps = [{}], ...settings }: PlanOptions) {
    const { check: name, provider, scene } = this;
    const config = provider === 'ProvisioningRequest' ? name : undefined;
    const managedResources = config ? undefined : settings.managedResources;
    const plan = { managedResources, steps: steps.map((step) => ({ provider, config, ...step })) };
    const coveredResources = ['cpu', 'memory', build.GPU, FUSE, DRA_GPU];
    const resources = coveredResources.map((resource) => ({ name: resource, nominalQuota: '1P' }));
    const queue = build.clusterQueue(scene.check, { checks: [name] });
    Object.assign(queue.spec!, { resourceGroups: [{ coveredResources, flavors: [{ name: 'default', resources }] }] });
    await scene.add(
      build.config(name, settings),
      build.plan(name, plan),
      build.check(name, { plan: name }),
      queue,
      build.localQueue(scene.check, { namespace: scene.namespace }),
    );
    return this;
  }

  /** Where no Kueue runs, the test makes its moves. */
  async reserve(name = this.scene.ref.name, more: sandbox.Move = () => {}) {
    if (this.#hasKueue) return;
    const { client, namespace, check: clusterQueue } = this.scene;
    await sandbox.play(client, { namespace, name }, (status, workload) => {
      sandbox.reserving({ checks: [this.check], clusterQueue, flavor: 'default' })(status, workload);
      more(status, workload);
    });
  }

  status(workload = this.scene.ref.name) {
    const found = this.scene.world.workloads.get(this.scene.namespace, workload);
    return found?.status?.admissionChecks?.find(({ name }) => name === this.check);
  }

  request(workload = this.scene.ref.name) {
    return this.scene.requests.find((request) => stampOf(request).workload === workload);
  }

  /** Every placeholder that has existed for it, as it was made. */
  placeholders(workload = this.scene.ref.name) {
    return this.pods.created(build.PLACEHOLDER_NAMESPACE).filter((pod) => {
      const stamp = stampOf(pod);
      return stamp.namespace === this.scene.namespace && stamp.workload === workload;
    });
  }

  /** What is ordered for a Workload now, by pod set. */
  of(workload = this.scene.ref.name): OrderedPods[] {
    if (this.provider === 'ProvisioningRequest') {
      return (this.request(workload)?.spec.podSets ?? []).flatMap(({ count, podTemplateRef }) => {
        const { spec, metadata } =
          this.scene.world.templates.get(this.scene.namespace, podTemplateRef.name)?.template ?? {};
        return spec ? { count, spec, labels: metadata?.labels } : [];
      });
    }
    const podSets = new Map<string, OrderedPods>();
    for (const { metadata, spec } of this.placeholders(workload)) {
      // An order that is made again has the same names.
      if (this.pods.get(metadata.namespace, metadata.name)?.metadata.uid !== metadata.uid) continue;
      const podSet = metadata.name.replace(/-\d+$/, '');
      podSets.set(podSet, { count: (podSets.get(podSet)?.count ?? 0) + 1, spec, labels: metadata.labels });
    }
    return [...podSets].sort(([a], [b]) => a.localeCompare(b)).map(([, podSet]) => podSet);
  }

  /** Waits for an order with these counts. */
  async withCounts(counts: number[], workload = this.scene.ref.name) {
    const seen = () => this.of(workload).map(({ count }) => count);
    return this.scene
      .until(`an order of ${counts}`, () => seen().join() === counts.join() && this.of(workload))
      .catch((cause) => {
        throw new Error(`${workload} ordered [${seen()}], not [${counts}]: ${this.status(workload)?.message}`, {
          cause,
        });
      });
  }
}
