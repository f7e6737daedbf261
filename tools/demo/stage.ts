/** The demo's cluster and the parties on it. */
import type { KubeClient } from '../../src/kube/client.ts';
import { WORKLOADS, keyOf } from '../../src/kube/resources.ts';
import type { ProvisioningPlan } from '../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { Assignment, DEFAULT_SHARDS } from '../../src/sharding/assignment.ts';
import { UserError } from '../../src/util/errors.ts';
import * as sandbox from '../sandbox/index.ts';
import { Narrator } from './narrator.ts';

const { build } = sandbox;
const WORKERS = 3;

export const RESERVED_CLASS = 'check-capacity.autoscaling.x-k8s.io';

/** What the autoscaler does with a Workload that has no script of its own, such as the user's. */
export const GRANT: readonly sandbox.Answer[] = [
  { type: 'Accepted', message: 'Adding nodes', afterMs: 300 },
  { type: 'Provisioned', message: 'The nodes are up', afterMs: 1_000 },
];

/** Long enough to press *Fail the request*. */
const SLOW_GRANT: readonly sandbox.Answer[] = [
  { type: 'Accepted', message: 'Adding nodes; ETA 20 seconds' },
  { type: 'Provisioned', message: 'The nodes are up', afterMs: 20_000 },
];
const QUEUES_WITH_NODES = ['spot-first', 'tiered'];
const USERS_JOB_MS = 60_000;

const ZONES = ['a', 'b'];

/** The cloud has only two spot nodes to give in each zone. */
const POOLS = ZONES.flatMap((zone) => [
  { name: `spot-${zone}`, labels: { market: 'spot', zone }, max: 2 },
  { name: `on-demand-${zone}`, labels: { market: 'on-demand', zone } },
]);

/** Under flavors of their own. The reserved pool is used up. */
const TIERS = { reserved: 0, preemptible: 2, standard: Infinity };
const poolOfTier = (tier: string, max: number): sandbox.Pool => ({ name: tier, labels: { tier }, max });

const TIERED_STEPS: ProvisioningPlan['spec']['steps'] = [
  { name: 'reserved', provider: 'Placeholders', flavor: 'reserved', price: 1, timeout: '2s' },
  {
    name: 'preemptible',
    provider: 'Placeholders',
    flavor: 'preemptible',
    price: 2,
    timeout: '1h',
    recoverWithin: '2s',
  },
  { name: 'standard', provider: 'Placeholders', flavor: 'standard', price: 6, timeout: '1h' },
];

const stepOn = (market: string, timeout: string, price: number): ProvisioningPlan['spec']['steps'][number] => ({
  name: market,
  provider: 'Placeholders',
  nodeSelector: { market },
  sameDomain: { key: 'zone', values: ZONES },
  timeout,
  price,
});

/** Nodes boot one after another, so that a gang can be seen to fill up. */
const bootMs = ({ metadata }: sandbox.Node): number => 800 * (1 + ((Number(/\d+$/.exec(metadata.name)) + 3) % 4));

/**
 * The queue `default` has a check with one config, `planned` a plan of requests, `spot-first` one of placeholders, and
 * `tiered` one that crosses flavors.
 */
const SETTING = [
  build.flavor('default'),
  build.config('gpus', { retryStrategy: { backoffLimitCount: 1, backoffBaseSeconds: 3 } }),
  build.check('gpus'),
  ...build.queues('default', { checks: ['gpus'] }),
  build.config('reserved', { provisioningClassName: RESERVED_CLASS }),
  build.config('queued', { provisioningClassName: 'queued-provisioning.gke.io' }),
  build.plan('plan', { steps: [{ config: 'reserved', timeout: '5m' }, { config: 'queued' }] }),
  build.check('plan', { plan: 'plan' }),
  ...build.queues('planned', { checks: ['plan'] }),
  ...build.placeholderSetup(),
  build.plan('spot-first', { steps: [stepOn('spot', '12s', 2), stepOn('on-demand', '5m', 6)] }),
  build.check('spot-first', { plan: 'spot-first' }),
  ...build.queues('spot-first', { checks: ['spot-first'] }),
  ...Object.keys(TIERS).map((tier) => build.flavor(tier, { nodeLabels: { tier } })),
  build.plan('tiered', { steps: TIERED_STEPS }),
  build.check('tiered', { plan: 'tiered' }),
  ...build.queues('tiered', { flavors: Object.keys(TIERS), checks: ['tiered'] }),
];

export class Stage {
  readonly client: KubeClient;
  readonly narrator: Narrator;
  /** Why this cluster has no pods, if it has none. */
  noPods?: string;
  readonly #scripts = new Map<string, sandbox.Script>();
  readonly #workers = new Map<string, sandbox.WorkerProcess>();
  #nodes?: sandbox.NodeAutoscaler;
  #hired = 0;

  private constructor(
    readonly cluster: sandbox.Cluster,
    readonly nats: sandbox.Nats,
  ) {
    this.client = cluster.client;
    this.narrator = new Narrator(cluster.client);
  }

  static async start(defer: sandbox.Defer): Promise<Stage> {
    const cluster = await sandbox.startCluster();
    defer(cluster.stop);
    const nats = await sandbox.startNats();
    defer(nats.stop);
    const stage = new Stage(cluster, nats);
    defer(() => stage.narrator.stop());
    defer(() => Promise.all([...stage.#workers.values()].map((worker) => worker.kill())));
    await sandbox.createAll(cluster.client, ...SETTING);
    const standIns = await Promise.all([
      sandbox.startScheduler(cluster.clientFor('kueue')),
      sandbox.startJobOwner(cluster.clientFor('kueue'), { drainMs: 500 }),
      sandbox.startAutoscaler(cluster.clientFor('autoscaler'), { script: (request) => stage.#answer(request) }),
      sandbox.startJobReconciler(cluster.clientFor('kueue')),
      sandbox.startKubelet(cluster.client, { bootMs }),
    ]);
    const pools = [...POOLS, ...Object.entries(TIERS).map(([tier, max]) => poolOfTier(tier, max))];
    stage.#nodes = await sandbox.startNodeAutoscaler(cluster.clientFor('autoscaler'), { pools, emptyMs: 2_000 });
    for (const { stop } of [...standIns, stage.#nodes]) defer(stop);
    try {
      defer((await sandbox.startControlPlane(cluster)).stop);
    } catch (error) {
      // KUBEBUILDER_ASSETS has no scheduler, and the other stories need none.
      if (!(error instanceof UserError)) throw error;
      stage.noPods = error.message;
    }
    await Promise.all([stage.narrator.synced, ...Array.from({ length: WORKERS }, () => stage.#hire())]);
    return stage;
  }

  async submit(name: string, script?: sandbox.Script, queue = 'default'): Promise<void> {
    if (script) this.#scripts.set(name, script);
    const podSets = [build.podSet('main', 4, { [build.GPU]: '8' })];
    await this.client.create(WORKLOADS, build.workload(name, { queue, podSets }));
  }

  /** Gives the key of its Workload. A queue with placeholders gets a real Job, whose pods fit the demo's nodes. */
  async submitForUser(name: string, queue: string): Promise<string> {
    if (QUEUES_WITH_NODES.includes(queue)) {
      await sandbox.createAll(this.client, build.job(name, { queue, pods: 4, runMs: USERS_JOB_MS }));
      return `default/${sandbox.workloadNameOf(name)}`;
    }
    await this.submit(name, () => SLOW_GRANT, queue);
    return `default/${name}`;
  }

  /** The pool has no other to give. */
  async takeBack(node: string, tier: keyof typeof TIERS): Promise<void> {
    this.#nodes?.setPool(poolOfTier(tier, 0));
    this.narrator.say('the cloud', `takes ${node} back`, 'red');
    await sandbox.takeNode(this.client, node);
  }

  get metricsUrls(): string[] {
    return [...this.#workers.values()].map(({ httpUrl }) => `${httpUrl}/metrics`);
  }

  hostOf(name: string): string {
    const assignment = new Assignment('', [...this.#workers.keys()], DEFAULT_SHARDS);
    return assignment.ownerOf(keyOf({ namespace: 'default', name })) ?? '';
  }

  /** Another takes its place after `replaceWhen`, as in a Deployment. */
  async killWorker(id: string, replaceWhen?: () => Promise<unknown>): Promise<void> {
    const worker = this.#workers.get(id);
    if (!worker) return;
    this.#workers.delete(id);
    await worker.kill();
    this.narrator.say(id, 'is killed with SIGKILL', 'red');
    await replaceWhen?.();
    const hired = await this.#hire();
    this.narrator.say(hired, `has joined in its place, with metrics at ${this.#workers.get(hired)?.httpUrl}/metrics`);
  }

  async #hire(): Promise<string> {
    const id = `worker-${++this.#hired}`;
    const args = ['--worker-id', id, '--nats', this.nats.urls.join()];
    const worker = await sandbox.startWorker({ kubeconfig: this.cluster.kubeconfigFor('usher'), args });
    this.#workers.set(id, worker);
    await worker.ready();
    return id;
  }

  #answer(request: ProvisioningRequest): ReturnType<sandbox.Script> {
    const script = this.#scripts.get(request.metadata.name.replace(/-\w+-\d+$/, ''));
    return script ? script(request) : GRANT;
  }
}
