/** One contender on one autoscaler in one market, in a cluster of its own. */
import { setTimeout as sleep } from 'node:timers/promises';
import { REQUESTS } from '../../../src/providers/provisioning-request/api.ts';
import type { Crd } from '../../../tools/sandbox/crds.ts';
import * as sandbox from '../../../tools/sandbox/index.ts';
import { CRDS } from '../../support/kueue.ts';
import type { Autoscaler, Contender } from './contenders.ts';
import { ACCELERATOR, BOOT_S, SCALE, TAIL_S, poolsIn, reclaimsIn, spotBootSeconds } from './jobs.ts';
import type { Market, TraceJob } from './jobs.ts';
import { startObserver, type Observed } from './observer.ts';

export interface Cell {
  readonly autoscaler: Autoscaler;
  readonly market: Market;
  readonly contender: Contender;
  readonly seed: number;
}

/** `seconds` is the autoscaler's default. */
const scaled = (flag: string, seconds: number) => `--${flag}=${seconds / SCALE}s`;

function startAutoscaler(cluster: sandbox.Cluster, { autoscaler, market }: Cell) {
  const pools = poolsIn(market);
  if (autoscaler === 'karpenter') {
    const args = [scaled('batch-idle-duration', 1), scaled('batch-max-duration', 10)];
    return sandbox.startKarpenter(cluster, { pools, args });
  }
  const args = [
    scaled('scan-interval', 10),
    scaled('max-node-provision-time', 900),
    scaled('max-node-startup-time', 900),
    scaled('initial-node-group-backoff-duration', 300),
    scaled('max-node-group-backoff-duration', 1800),
    scaled('unremovable-node-recheck-timeout', 300),
    scaled('node-delete-delay-after-taint', 5),
    scaled('scale-down-delay-after-failure', 180),
    scaled('provisioning-request-initial-backoff-time', 60),
    scaled('provisioning-request-max-backoff-time', 600),
  ];
  return sandbox.startClusterAutoscaler(cluster, { pools, emptySeconds: 600 / SCALE, args });
}

/** The schema of a pod template is most of what a write to a Workload costs the API server, so it is left open. */
export function openCrds({ requests }: { requests: boolean }): Crd[] {
  const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const openTemplates = (key: string, value: { properties?: { spec?: object } }) =>
    key === 'template' && value?.properties?.spec ? open : value;
  return sandbox
    .readCrds(CRDS!)
    .filter(({ spec }) => requests || spec.names.kind !== REQUESTS.kind)
    .map((crd) => JSON.parse(JSON.stringify(crd, openTemplates)));
}

function jobOf({ name, nodes }: TraceJob, { podAffinityKey: topologyKey }: Contender) {
  const podAnnotations = {
    'karpenter.sh/do-not-disrupt': 'true',
    'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
  };
  const podLabels = { job: name };
  const together = [{ topologyKey: topologyKey!, labelSelector: { matchLabels: podLabels } }];
  const spec = topologyKey
    ? { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: together } } }
    : {};
  const resources = { cpu: '6', [ACCELERATOR]: '1' };
  return sandbox.build.job(name, { pods: nodes, resources, spec, podLabels, podAnnotations });
}

/** Resolves, once everything is up, with the function that plays the trace. */
export async function prepare(defer: sandbox.Defer, cell: Cell, trace: readonly TraceJob[]) {
  const { autoscaler, market, contender } = cell;
  const cluster = await sandbox.startCluster({ crds: false });
  defer(cluster.stop);
  const { client } = cluster;
  await sandbox.installCrds(client, openCrds({ requests: autoscaler === 'cluster-autoscaler' }));
  let startedAt = Infinity;
  const now = () => (performance.now() - startedAt) / 1000;
  const bootMs = ({ metadata }: sandbox.Node) =>
    1000 * (metadata.labels?.pool === 'spot' ? spotBootSeconds(market, trace, now()) : BOOT_S);
  defer((await sandbox.startKubelet(client, { bootMs })).stop);
  const controlPlane = await sandbox.startControlPlane(cluster);
  defer(controlPlane.stop);
  await sandbox.createAll(client, ...contender.objects);

  const programs = [await sandbox.startKueue(cluster, contender.kueue)];
  defer(() => Promise.all(programs.map((program) => program.kill())));
  programs.push(await startAutoscaler(cluster, cell));
  if (contender.workerArgs) {
    const worker = await sandbox.startWorker({
      kubeconfig: cluster.kubeconfigFor('usher'),
      args: contender.workerArgs,
    });
    programs.push(worker);
    await worker.ready();
  }
  const observer = await startObserver(defer, client, trace, now);

  return async (): Promise<Observed> => {
    startedAt = performance.now();
    const reclaims = reclaimsIn(market, trace).map(async (at) => {
      await sleep(at * 1000);
      await Promise.all(observer.toReclaim().map((node) => sandbox.takeNode(client, node)));
    });
    for (const job of trace) {
      await sleep(Math.max(0, job.at - now()) * 1000);
      await sandbox.createAll(client, jobOf(job, contender));
    }
    await Promise.all(reclaims);
    const isOver = () => observer.isQuiet() || now() > trace.at(-1)!.at + TAIL_S;
    const guard = () => [controlPlane, ...programs].forEach((program) => program.assertRunning());
    await sandbox.waitFor('the trace to end', isOver, { guard, everyMs: 500, timeoutMs: Infinity });
    return observer.result();
  };
}
