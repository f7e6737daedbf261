/** Plays the scripts: the stand-ins, and the user who preempts, deactivates and reactivates. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { REQUESTS, WORKLOADS } from '../../src/kube/resources.ts';
import { conditionOf, holds, type ProvisioningRequest, type Workload } from '../../src/kueue/objects.ts';
import * as sandbox from '../sandbox/index.ts';
import { startLoop, type Step } from '../sandbox/stand-in.ts';
import { evictionsOf, isLive, originOf } from './objects.ts';
import { Random } from './random.ts';
import { FIRST_STEP_CLASS, SCRIPTS, SETTING, scriptOf, type Round } from './scripts.ts';

const WORKLOADS_A_SECOND = 2;

const ANSWERS: Readonly<Record<Round['answer'], readonly sandbox.Answer[]>> = {
  provision: [{ type: 'Provisioned' }],
  silence: [{ type: 'Accepted', message: 'Waiting for capacity' }],
  fail: [{ type: 'Failed', reason: 'ResourcePoolExhausted', message: 'No capacity' }],
  expire: [{ type: 'BookingExpired', message: 'The booking ran out' }],
  refuseQuota: [{ type: 'Failed', reason: 'QuotaExceeded', message: 'No quota' }],
  revoke: [{ type: 'Provisioned' }, { type: 'CapacityRevoked', message: 'Time is up' }],
};

function roundOf(request: ProvisioningRequest): Round | undefined {
  const { workload, round } = originOf(request);
  return scriptOf(workload)?.rounds[round];
}

function answersTo(request: ProvisioningRequest, seed: number): sandbox.Answer[] | undefined {
  const round = roundOf(request);
  if (!round) return undefined;
  const { workload, check } = originOf(request);
  const firstStep = request.spec.provisioningClassName === FIRST_STEP_CLASS ? round.firstStep : undefined;
  const answer = scriptOf(workload)?.queue === 'double' && check === 'one' ? 'provision' : (firstStep ?? round.answer);
  const random = new Random(seed, request.metadata.name);
  return ANSWERS[answer].map((each) => ({ ...each, afterMs: random.between(0, 1_000) }));
}

function setActive(client: KubeClient, { metadata }: Workload, active: boolean): Promise<Workload> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { active } };
  return client.merge(WORKLOADS, metadata, patch);
}

/** Every move is fenced and decided from the Workload alone, so one that is lost or sent twice does no harm. */
function userOf(client: KubeClient, answered: ReadonlyMap<string, number>): Step<Workload> {
  return (workload) => {
    const { metadata, spec, status } = workload;
    const evictions = evictionsOf(workload);
    const round = scriptOf(metadata.name)?.rounds[evictions];
    if (!round) return undefined;
    const checks = status?.admissionChecks ?? [];
    if (spec?.active === false) {
      const remembers = status?.requeueState ?? conditionOf(workload, 'DeactivationTarget');
      const atRest = !holds(workload, 'QuotaReserved') && !remembers && !checks.some(({ retryCount }) => retryCount);
      return atRest ? setActive(client, workload, true) : undefined;
    }
    if (!round.move || !isLive(workload)) return undefined;
    const waits = round.answer === 'silence' && checks.some(({ message }) => message === ANSWERS.silence[0]?.message);
    const raced = answered.get(metadata.name) === evictions;
    if (!waits && !raced && !holds(workload, 'Admitted')) return undefined;
    if (round.move === 'deactivate') return setActive(client, workload, false);
    return sandbox.applyMove(client, workload, round.move === 'finish' ? sandbox.finishing : sandbox.evicting());
  };
}

export async function startParties(cluster: sandbox.Cluster, seed: number, defer: sandbox.Defer): Promise<void> {
  const { client } = cluster;
  await sandbox.createAll(client, ...SETTING);
  const answered = new Map<string, number>();
  const user = await startLoop(client, WORKLOADS, {}, userOf(client, answered));
  const onAnswer: Step<ProvisioningRequest> = (request) => {
    const { workload, round } = originOf(request);
    if (!roundOf(request)?.races || !request.status || answered.has(workload)) return undefined;
    answered.set(workload, round);
    user.revisit();
    return undefined;
  };
  const others = await Promise.all([
    startLoop(client, REQUESTS, {}, onAnswer),
    sandbox.startScheduler(client),
    sandbox.startJobOwner(client, { drainMs: 200 }),
    sandbox.startAutoscaler(client, { script: (request) => answersTo(request, seed) }),
  ]);
  for (const { stop } of [user, ...others]) defer(stop);
}

/** Submits at a steady rate, catching up after an outage. Resolves with the names. */
export async function submitLoad(client: KubeClient, seed: number, durationMs: number): Promise<string[]> {
  const deck = new Random(seed, 'load').deck(Object.entries(SCRIPTS));
  const start = performance.now();
  const names: string[] = [];
  for (let at = 0; at < durationMs; at += 1_000 / WORKLOADS_A_SECOND) {
    await sleep(Math.max(0, start + at - performance.now()));
    const [kind, { queue }] = deck.next().value;
    const name = `${kind}-${names.length + 1}`;
    // A conflict is an earlier try whose reply was lost.
    const create = (): Promise<unknown> =>
      client.create(WORKLOADS, sandbox.build.workload(name, { queue })).catch((error: unknown) => hasCode(error, 409));
    await sandbox.waitFor(`the creation of ${name}`, create, { everyMs: 250 });
    names.push(name);
  }
  return names;
}
