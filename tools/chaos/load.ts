/** Plays the scripts: the stand-ins, and the user who preempts, deactivates, reactivates and deletes. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { WORKLOADS, type Resource } from '../../src/kube/resources.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../sandbox/index.ts';
import { startLoop, type Step } from '../sandbox/stand-in.ts';
import { checksOf, conditionOf, evictionsOf, isLive, isTrue, originOf } from './objects.ts';
import { Random } from './random.ts';
import { BATCHES, CAPPED, GANG_SIZE, QUEUES, scriptOf, stepsOf, type Round } from './scripts.ts';
import { LOAD_NAMESPACE, MANIFESTS, POOLS, PRIORITIES } from './setup.ts';

const WORKLOADS_A_SECOND = 2;

const ANSWERS: Readonly<Record<Round['answer'], readonly sandbox.Answer[]>> = {
  provision: [{ type: 'Provisioned' }],
  silence: [{ type: 'Accepted', message: 'Waiting for capacity' }],
  fail: [{ type: 'Failed', reason: 'ResourcePoolExhausted', message: 'No capacity' }],
  expire: [{ type: 'BookingExpired', message: 'The booking ran out' }],
  refuseQuota: [{ type: 'Failed', reason: 'QuotaExceeded', message: 'No quota' }],
  revoke: [{ type: 'Provisioned' }, { type: 'CapacityRevoked', message: 'Time is up' }],
};

/** What a check says while its request, or its gang, waits. */
const WAITING = /Waiting for capacity|\d of \d placed/;

function roundOf(request: ProvisioningRequest): Round | undefined {
  const { workload, round } = originOf(request);
  return scriptOf(workload)?.rounds[round];
}

function answersTo(request: ProvisioningRequest, seed: number): sandbox.Answer[] | undefined {
  const round = roundOf(request);
  if (!round) return undefined;
  const { workload, check, step } = originOf(request);
  const firstStep = step === 1 ? round.firstStep : undefined;
  const answer = scriptOf(workload)?.queue === 'double' && check === 'one' ? 'provision' : (firstStep ?? round.answer);
  const random = new Random(seed, request.metadata.name);
  return ANSWERS[answer].map((each) => ({ ...each, afterMs: random.between(0, 1_000) }));
}

function setActive(client: KubeClient, { metadata }: Workload, active: boolean): Promise<Workload> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { active } };
  return client.merge(WORKLOADS, metadata, patch);
}

const startingPods: sandbox.Move = (status) => sandbox.setCondition(status, 'PodsReady', true, 'Started');

const MOVES: Readonly<
  Record<NonNullable<Round['move']>, (client: KubeClient, workload: Workload) => Promise<Workload>>
> = {
  preempt: (client, workload) => sandbox.applyMove(client, workload, sandbox.evicting()),
  finish: (client, workload) => sandbox.applyMove(client, workload, sandbox.finishing),
  startPods: (client, workload) => sandbox.applyMove(client, workload, startingPods),
  deactivate: (client, workload) => setActive(client, workload, false),
  delete: (client, workload) => client.delete(WORKLOADS, workload.metadata).then(() => workload),
};

/** Every move is decided from the Workload alone and can be made only once, so one that is sent twice does no harm. */
function userOf(client: KubeClient, answered: ReadonlyMap<string, number>): Step<Workload> {
  return (workload) => {
    const { metadata, spec, status } = workload;
    const evictions = evictionsOf(workload);
    const round = scriptOf(metadata.name)?.rounds[evictions];
    if (!round) return undefined;
    const checks = checksOf(workload);
    if (spec?.active === false) {
      const remembers = status?.requeueState ?? conditionOf(workload, 'DeactivationTarget');
      const isClear = !isTrue(workload, 'QuotaReserved') && !remembers && !checks.some(({ retryCount }) => retryCount);
      return isClear ? setActive(client, workload, true) : undefined;
    }
    if (!round.move || !isLive(workload) || isTrue(workload, 'PodsReady')) return undefined;
    const waits = round.answer === 'silence' && checks.some(({ message }) => WAITING.test(message));
    const raced = answered.get(metadata.name) === evictions;
    return waits || raced || isTrue(workload, 'Admitted') ? MOVES[round.move](client, workload) : undefined;
  };
}

async function startUser(client: KubeClient, defer: sandbox.Defer): Promise<void> {
  const answered = new Map<string, number>();
  const user = await startLoop(client, WORKLOADS, {}, userOf(client, answered));
  defer(user.stop);
  const onAnswer: Step<ProvisioningRequest> = (request) => {
    const { workload, round } = originOf(request);
    if (!roundOf(request)?.races || !request.status || answered.has(workload)) return undefined;
    answered.set(workload, round);
    user.revisit();
    return undefined;
  };
  defer((await startLoop(client, REQUESTS, {}, onAnswer)).stop);
}

export interface Parties {
  readonly nodeAutoscaler: sandbox.NodeAutoscaler;
  /** Throws if one of the real programs has exited. */
  readonly assertRunning: () => void;
  /** kube-scheduler, and a real Kueue if one runs. */
  readonly restartSchedulers: () => Promise<void>;
}

export async function startParties(
  cluster: sandbox.Cluster,
  { seed, kueueBin }: { seed: number; kueueBin?: string },
  defer: sandbox.Defer,
): Promise<Parties> {
  const { client } = cluster;
  const controllers = await sandbox.startControlPlane(cluster, {
    scheduler: false,
    controllers: ['job', 'disruption'],
  });
  defer(controllers.stop);
  let scheduler = await sandbox.startControlPlane(cluster, { controllers: [] });
  defer(() => scheduler.stop());
  await sandbox.createAll(client, ...MANIFESTS);
  let kueue = kueueBin ? await sandbox.startKueue(cluster, { bin: kueueBin }) : undefined;
  defer(kueue ? () => kueue?.kill() : (await sandbox.startScheduler(client)).stop);
  if (!kueue) defer((await sandbox.startJobReconciler(client)).stop);
  await startUser(client, defer);
  const [nodeAutoscaler, ...others] = await Promise.all([
    sandbox.startNodeAutoscaler(client, { pools: POOLS }),
    sandbox.startKubelet(client),
    sandbox.startJobOwner(client, { namespace: LOAD_NAMESPACE, drainMs: 200 }),
    sandbox.startAutoscaler(client, { script: (request) => answersTo(request, seed) }),
  ]);
  for (const { stop } of [nodeAutoscaler, ...others]) defer(stop);
  // The autoscaler makes no node for a placeholder that consumes a request.
  await nodeAutoscaler.grow('reserved', 1);
  const assertRunning = (): void => [controllers, scheduler, kueue].forEach((each) => each?.assertRunning());
  return {
    nodeAutoscaler,
    assertRunning,
    restartSchedulers: async () => {
      assertRunning();
      await scheduler.stop();
      scheduler = await sandbox.startControlPlane(cluster, { controllers: [] });
      if (!kueue) return;
      await kueue.kill();
      kueue = await sandbox.startKueue(cluster, { bin: kueueBin });
    },
  };
}

export async function createDespiteFaults(
  client: KubeClient,
  resource: Resource,
  draft: sandbox.build.Manifest,
): Promise<void> {
  // A conflict is an earlier try whose reply was lost.
  const create = (): Promise<unknown> =>
    client.create(resource, draft).catch((error: unknown) => hasCode(error, 409) || Promise.reject(error));
  await sandbox.waitFor(`the creation of ${draft.metadata.name}`, create, { everyMs: 250 });
}

async function submit(client: KubeClient, name: string, priority: number): Promise<void> {
  const { queue = 'single' } = scriptOf(name) ?? {};
  const isGang = QUEUES[queue].flatMap(stepsOf).some(({ pool }) => pool);
  const podSets = [sandbox.build.podSet('main', isGang ? GANG_SIZE : 1)];
  const draft = sandbox.build.workload(name, { namespace: LOAD_NAMESPACE, queue, podSets });
  const workload = { ...draft, spec: { ...(draft.spec as object), priority: queue === CAPPED ? priority : 0 } };
  await createDespiteFaults(client, WORKLOADS, workload);
}

/** Submits at a steady mean rate, catching up after an outage. Resolves with the names. */
export async function submitLoad(client: KubeClient, seed: number, durationMs: number): Promise<string[]> {
  const random = new Random(seed, 'load');
  const deck = random.deck(BATCHES);
  const total = Math.ceil((durationMs / 1_000) * WORKLOADS_A_SECOND);
  const start = performance.now();
  const names: string[] = [];
  while (names.length < total) {
    await sleep(Math.max(0, start + (1_000 * names.length) / WORKLOADS_A_SECOND - performance.now()));
    for (const script of deck.next().value.slice(0, total - names.length)) {
      const name = `${script}-${names.length + 1}`;
      await submit(client, name, random.pick(PRIORITIES));
      names.push(name);
    }
  }
  return names;
}
