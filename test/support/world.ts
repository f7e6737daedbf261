/** One real cluster for a test file, with a worker and whichever other parties the file asks for. */
import { afterAll, beforeAll } from 'vitest';
import type { Lifecycle } from '../../machines/index.ts';
import * as kinds from '../../src/kube/resources.ts';
import type { AdmissionCheck, Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { borrowCluster, type Borrowing } from './cluster.ts';
import { CRDS } from './kueue.ts';
import { Mirror, type KubeEvent, type PodTemplate } from './record.ts';
import { Scene, type SceneOptions } from './scene.ts';

export interface WorldOptions extends Borrowing {
  /** Who reserves and admits. With none, tests make those moves by hand. */
  readonly scheduler?: 'stand-in' | 'kueue';
  readonly kueue?: sandbox.KueueOptions;
  /** The mode of the worker to start, or false for no worker. */
  readonly lifecycle?: Lifecycle | false;
}

export class World {
  cluster!: sandbox.Cluster;
  worker!: sandbox.WorkerProcess;
  workloads!: Mirror<Workload>;
  requests!: Mirror<ProvisioningRequest>;
  templates!: Mirror<PodTemplate>;
  events!: Mirror<KubeEvent>;
  checks!: Mirror<AdmissionCheck>;
  readonly #stops: (() => unknown)[] = [];
  #scenes = 0;
  #kueue?: sandbox.Child;

  constructor(readonly options: WorldOptions) {}

  get client() {
    return this.cluster.client;
  }

  async start() {
    const { scheduler, lifecycle = 'self' } = this.options;
    this.cluster = await borrowCluster({ crds: CRDS, ...this.options });
    this.onStop(this.cluster.stop);
    this.workloads = await this.#mirror(kinds.WORKLOADS);
    this.requests = await this.#mirror(REQUESTS);
    this.templates = await this.#mirror(kinds.TEMPLATES);
    this.events = await this.#mirror(kinds.EVENTS);
    this.checks = await this.#mirror(kinds.ADMISSION_CHECKS);
    await sandbox.createAll(this.client, sandbox.build.flavor('default'));
    if (scheduler === 'kueue') this.#kueue = await sandbox.startKueue(this.cluster, this.options.kueue);
    this.onStop(() => this.#kueue?.kill());
    if (scheduler === 'stand-in') this.onStop((await sandbox.startScheduler(this.client)).stop);
    if (lifecycle) this.worker = await this.startWorker(['--lifecycle', lifecycle]);
  }

  /** Ready when it returns, and killed with the world. */
  async startWorker(
    args: string[] = [],
    kubeconfig = this.cluster.kubeconfigFor('usher'),
    more: Partial<sandbox.WorkerOptions> = {},
  ) {
    const worker = await sandbox.startWorker({ kubeconfig, args, ...more });
    this.onStop(worker.kill);
    await worker.ready();
    return worker;
  }

  /** A namespace, a check and a config that no other test shares. */
  async scene(options: SceneOptions = {}) {
    return new Scene(this, `s${++this.#scenes}`, options).create();
  }

  /** Its webhooks go too, or no Workload could be written. */
  async stopKueue() {
    await sandbox.removeKueueWebhooks(this.cluster);
    await this.#kueue?.kill();
  }

  onStop(stop: () => unknown) {
    this.#stops.push(stop);
  }

  async stop() {
    for (const stop of this.#stops.splice(0).reverse()) await stop();
  }

  async #mirror<T extends kinds.KubeObject>(resource: kinds.Resource) {
    const mirror = new Mirror<T>(this.client, resource);
    this.onStop(() => mirror.watch.stop());
    await mirror.watch.synced;
    return mirror;
  }
}

export function useWorld(options: WorldOptions = {}) {
  const world = new World(options);
  beforeAll(() => world.start());
  afterAll(() => world.stop());
  return world;
}
