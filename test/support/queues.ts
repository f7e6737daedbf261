/** One cluster for a file's concurrent tests, each of which has a queue and pools of its own. */
import { afterAll, beforeAll } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import type { PodSet, ProvisioningPlan } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod, Pool } from '../../tools/sandbox/index.ts';
import { doctor, usher } from './commands.ts';
import { Gang, startNodeWorld, type NodeWorld } from './gangs.ts';
import { CRDS } from './kueue.ts';

const { build } = sandbox;
type Plan = ProvisioningPlan['spec'];
export type Step = Plan['steps'][number];
export type JobOptions = NonNullable<Parameters<typeof build.job>[1]>;

/** A second check, which keeps a job from being admitted until the test lets it go. */
export const HOLD = 'hold';
export const ZONE = 'topology.kubernetes.io/zone';
/** The label that all of a queue's pools share, with its name. */
export const SITE = 'site';

/** The resource under which Kueue counts claimed devices. */
const CLAIMED = 'example.com/claimed';

export const stepOn = (pool: string, more: Partial<Step> = {}): Step => ({
  name: pool,
  provider: 'Placeholders',
  nodeSelector: { pool },
  timeout: '1h',
  ...more,
});

/** A step on all the pools of that queue. */
export const stepAcross = (site: string, more?: Partial<Step>) =>
  stepOn(site, { nodeSelector: { [SITE]: site }, ...more });

export interface QueueOptions extends Partial<Plan> {
  readonly pool?: Partial<Pool>;
  /** In place of the one pool: these, each named `<queue>-<key>`, with its key as its zone. */
  readonly pools?: Record<string, Partial<Pool>>;
  readonly held?: boolean;
  readonly flavor?: string;
  readonly covers?: string[];
  /** The check is for a worker of the test's own, whose placeholders go in a namespace of the queue's name. */
  readonly ownWorker?: boolean;
}

type Options = Parameters<typeof startNodeWorld>[1] & {
  /** Runs a stock Kueue in place of its stand-ins. */
  readonly realKueue?: boolean;
  /** Those that jobs claim. A stock Kueue gives no quota for any other. */
  readonly deviceClasses?: string[];
};

export type Queue = Awaited<ReturnType<QueueWorld['queue']>>;

export class QueueWorld {
  world!: NodeWorld;
  autoscaler!: sandbox.NodeAutoscaler;
  readonly #stops: (() => unknown)[] = [];

  /** Call it at the top of a file. */
  constructor(options: Options) {
    beforeAll(() => this.#start(options));
    afterAll(async () => {
      for (const stop of this.#stops) await stop();
    });
  }

  defer = (stop: () => unknown) => void this.#stops.unshift(stop);

  async #start({ realKueue, deviceClasses, ...options }: Options) {
    this.world = await startNodeWorld(this.defer, { ...options, crds: realKueue ? CRDS : undefined });
    const { client, cluster, add } = this.world;
    this.autoscaler = await sandbox.startNodeAutoscaler(client);
    this.defer(this.autoscaler.stop);
    const resources = deviceClasses && { deviceClassMappings: [{ name: CLAIMED, deviceClassNames: deviceClasses }] };
    if (realKueue) this.defer((await sandbox.startKueue(cluster, { resources })).kill);
    else
      for (const start of [sandbox.startScheduler, sandbox.startJobReconciler]) this.defer((await start(client)).stop);
    await add(
      build.flavor('default'),
      build.check(HOLD, { controllerName: 'example.com/hold' }),
      build.config('atomic'),
      build.priorityClass('urgent', 100),
    );
    const active = { type: 'Active', status: 'True', reason: 'Active', message: '', lastTransitionTime: now() };
    const status = { conditions: [active] };
    await client.merge(kinds.ADMISSION_CHECKS, { name: HOLD }, { status }, { subresource: 'status' });
  }

  /** Pools, a plan, a check and a queue, all of one name. */
  queue = async (name: string, options: QueueOptions = {}) => {
    const { world, autoscaler } = this;
    const { pool, pools, held, flavor, covers, ownWorker, ...plan } = options;
    const controllerName = ownWorker ? `example.com/${name}` : undefined;
    const nameOf = (key?: string) => (key ? `${name}-${key}` : name);
    const keys = pools ? Object.keys(pools) : [undefined];
    const poolOf = (key?: string): Pool => {
      const own = key ? pools![key] : {};
      const labels = { ...(key && { [SITE]: name, [ZONE]: key }), ...pool?.labels, ...own?.labels };
      return { name: nameOf(key), ...pool, ...own, labels };
    };
    for (const key of keys) autoscaler.setPool(poolOf(key));
    const checks = held ? [name, HOLD] : [name];
    await world.add(
      build.plan(name, { steps: [pools ? stepAcross(name) : stepOn(name)], ...plan }),
      build.check(name, { plan: name, controllerName }),
      ...build.queues(name, { flavor, covers: [CLAIMED, ...(covers ?? [])], checks }),
    );
    const reserved = async (suffix: string) => {
      const gang = new Gang(world, `${name}-${suffix}`, name, ownWorker ? name : undefined);
      await gang.untilTrue('QuotaReserved');
      return gang;
    };
    return {
      resize: (max?: number, key?: string) => autoscaler.setPool({ ...poolOf(key), max }),
      grow: (count: number, key?: string) => autoscaler.grow(nameOf(key), count),
      /** Makes nodes, and gives their names once pods can be scheduled on them. */
      free: async (count: number, key?: string) => {
        const before = autoscaler.made(nameOf(key));
        const nodes = Array.from({ length: count }, (_, index) => `${nameOf(key)}-${before + index + 1}`);
        await autoscaler.grow(nameOf(key), count);
        await this.untilOpen(nodes);
        return nodes;
      },
      /** How many nodes were ever made in that pool, or in all. */
      made: (key?: string) => (key ? [key] : keys).reduce((sum, each) => sum + autoscaler.made(nameOf(each)), 0),
      status: async () => (await world.client.get<ProvisioningPlan>(kinds.PLANS, { name }))?.status,
      flags: ownWorker ? ['--controller-name', controllerName!, '--placeholder-namespace', name] : [],
      job: async (pods: number, options: JobOptions = {}, suffix = 'a') => {
        await world.add(build.job(`${name}-${suffix}`, { queue: name, pods, ...options }));
        return reserved(suffix);
      },
      /** A Workload in the queue, whose pods the test makes with `start`. */
      podSets: async (podSets: PodSet[], suffix = 'a', metadata: object = {}) => {
        const workload = build.workload(`${name}-${suffix}`, { queue: name, podSets });
        await world.add({ ...workload, metadata: { ...workload.metadata, ...metadata } });
        return reserved(suffix);
      },
      /** With no Job, and in no queue: it has quota, and the test makes Kueue's further moves. */
      workload: async (pods: number | PodSet[], suffix = 'a', reservation?: sandbox.Reservation) => {
        const ref = { namespace: 'default', name: `${name}-${suffix}` };
        const podSets = typeof pods === 'number' ? [build.podSet('main', pods)] : pods;
        await world.add(build.workload(ref.name, { queue: 'none', podSets }));
        await sandbox.reserve(world.client, ref, { clusterQueue: name, checks, flavor, ...reservation });
        return reserved(suffix);
      },
    };
  };

  untilOpen = (nodes: string[]) => {
    const isOpen = (name: string) => {
      const node = this.world.nodes.get(undefined, name);
      return node && sandbox.isTrue(node, 'Ready') && !node.spec.taints?.some(({ key }) => key.endsWith('not-ready'));
    };
    return sandbox.waitFor(`the nodes ${nodes}`, () => nodes.every(isOpen));
  };

  letGo = ({ ref }: Gang) => {
    const admissionChecks = [{ name: HOLD, state: 'Ready', message: '', lastTransitionTime: now() }];
    const object = { metadata: ref, status: { admissionChecks } };
    return this.world.client.apply(kinds.WORKLOADS, object, HOLD, { subresource: 'status' });
  };

  /** A pod from outside Kueue. By default it fills a node. */
  addPod = (name: string, spec: Partial<Pod['spec']>, resources?: Record<string, string>, metadata?: object) => {
    const { template } = build.podSet('main', 1, resources, spec);
    const pod = { ...template, metadata: { namespace: 'default', name, ...metadata } };
    return this.world.client.create<Pod>(kinds.PODS, pod);
  };

  /** That pod, once it has started. */
  started = ({ metadata: { namespace, name } }: Pod) => {
    const current = () => this.world.pods.get(namespace, name);
    return sandbox.waitFor(`${name} to start`, () => current()?.status.startTime && current(), { timeoutMs: 60_000 });
  };

  /** Gives each pod a node of its own. The nodes join the pool only then, so that the scheduler has no say. */
  bindInPool = async (pool: string, pods: readonly Pod[], resources?: Pool['resources']) => {
    const { client, add } = this.world;
    const nodes = pods.map((_, index) => `${pool}-split-${index}`);
    await add(...nodes.map((node) => build.node(node, { name: 'none', resources })));
    await this.untilOpen(nodes);
    for (const [index, { metadata }] of pods.entries()) {
      const body = JSON.stringify({ metadata: { name: metadata.name }, target: { name: nodes[index] } });
      await client.send({ verb: 'create', resource: kinds.PODS, ref: metadata, subresource: 'binding', body });
    }
    for (const name of nodes) await client.merge(kinds.NODES, { name }, { metadata: { labels: { pool } } });
  };

  /** The values of a label on those pods' nodes. */
  domainsOf = (pods: readonly Pod[], key = ZONE) => {
    const values = pods.map(({ spec }) => this.world.nodes.get(undefined, spec.nodeName ?? '')?.metadata.labels?.[key]);
    return [...new Set(values)].sort();
  };

  /** Its request, or its first that is not `other`, with the pod of its first template. */
  requestOf = (gang: Gang, other?: ProvisioningRequest) =>
    gang.until('its request', async () => {
      const { client } = this.world;
      const request = (await client.list<ProvisioningRequest>(REQUESTS)).find(
        ({ metadata }) => metadata.name.startsWith(gang.ref.name) && metadata.uid !== other?.metadata.uid,
      );
      const ref = request && { ...request.metadata, ...request.spec.podSets[0]!.podTemplateRef };
      const found = ref && (await client.get<{ template: Pod }>(kinds.TEMPLATES, ref));
      return found && { ...request, pod: found.template.spec };
    });

  explain = async ({ ref }: Gang, ...flags: string[]) => {
    const args = ['explain', ref.name, '--kubeconfig', this.world.cluster.kubeconfig, ...flags];
    const { stdout, stderr } = await usher(args);
    return (stdout || stderr).replace(/\s+/g, ' ');
  };

  /** What doctor finds wrong, with the cures. */
  faults = async (flags: string[] = [], kubeconfig = this.world.cluster.kubeconfigFor('usher')) =>
    (await doctor(['--kubeconfig', kubeconfig, ...flags])).findings
      .flatMap(({ message, cure }) => (cure ? `${message} ${cure}` : []))
      .join('\n');
}

const now = () => new Date().toISOString();

/** Kubernetes keeps times in whole seconds, so only this makes one thing later than another. */
export function nextSecond() {
  const second = Math.floor(Date.now() / 1000);
  return sandbox.waitFor('the next second', () => Date.now() >= (second + 1) * 1000);
}

export const gpus = (count: number) => ({ [build.GPU]: String(count) });
export const wasPreempted = ({ status }: Pod) =>
  status.conditions?.some(({ reason }) => reason === 'PreemptionByScheduler');
export const deadlineIn = (message?: string) => /until (\S+?Z)/.exec(message ?? '')?.[1];
