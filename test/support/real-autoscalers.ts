/** The real autoscalers beside a real Kueue. Each test buys its nodes in a market: the pools with one `market` label. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { startNodeWorld, type Gang, type NodeWorld } from './gangs.ts';
import { CRDS, HAS_KUEUE } from './kueue.ts';

const { AUTOSCALER_BIN, KARPENTER_BIN, KARPENTER_CRDS } = process.env;

/** `needs` names the variables that are missing. `poolOf` gives what the examples expect of a spot or on-demand pool. */
export const CLUSTER_AUTOSCALER = {
  name: 'cluster-autoscaler',
  needs: HAS_KUEUE && AUTOSCALER_BIN ? '' : 'AUTOSCALER_BIN',
  start: sandbox.startClusterAutoscaler,
  hasRequests: true,
  poolOf: (type: string): Partial<sandbox.Pool> => ({
    labels: { pool: type },
    taints: type === 'spot' ? [{ key: 'spot', effect: 'NoSchedule' }] : [],
  }),
};

export const KARPENTER: typeof CLUSTER_AUTOSCALER = {
  name: 'karpenter',
  needs: HAS_KUEUE && KARPENTER_BIN && KARPENTER_CRDS ? '' : 'KARPENTER_BIN, KARPENTER_CRDS',
  start: sandbox.startKarpenter,
  hasRequests: false,
  poolOf: (type) => ({ labels: { [sandbox.CAPACITY_TYPE]: type } }),
};

export const skipNote = (needs: string) => needs && ` (skipped: set KUEUE_BIN, USHER_TEST_CRDS, ${needs})`;

/** One cluster for the enclosing suite. What it returns is filled in before the first test. */
export function useAutoscaler(
  { start, hasRequests }: typeof CLUSTER_AUTOSCALER,
  { jobSets, pods, ...options }: sandbox.RealAutoscalerOptions & { jobSets?: boolean; pods?: boolean },
) {
  const stops: (() => unknown)[] = [];
  const world = {} as NodeWorld;
  beforeAll(async () => {
    const cluster = { crds: CRDS, requestCrd: hasRequests, asyncPreemption: true };
    Object.assign(world, await startNodeWorld((stop) => stops.unshift(stop), cluster));
    if (jobSets) stops.unshift((await sandbox.startJobSet(world.cluster)).kill);
    stops.unshift((await sandbox.startKueue(world.cluster, { jobSets, pods })).kill);
    stops.unshift((await start(world.cluster, options)).kill);
  });
  afterAll(async () => {
    for (const stop of stops) await stop();
  });
  return world;
}

export function readExample(file: string) {
  const text = readFileSync(join(sandbox.PACKAGE_ROOT, 'deploy/examples', file), 'utf8');
  return parseAllDocuments(text).map((document) => document.toJS());
}

/** The objects of an example that are called `name`, under the market's name. */
export function exampleFor(market: string, file: string, name: string) {
  return readExample(file)
    .filter(({ metadata }) => metadata.name === name)
    .map((object) => JSON.parse(JSON.stringify(object).replaceAll(`"${name}"`, `"${market}"`)));
}

/** Every node that has had these labels, by name, with the revisions at which it was made, became Ready and went. */
export function nodesMade(world: NodeWorld, selector: Record<string, string>) {
  const made = new Map<string, { labels: Record<string, string>; madeAt: number; readyAt: number; goneAt: number }>();
  for (const { object, deleted } of world.nodes.history(undefined)) {
    const { name, labels = {} } = object.metadata;
    if (Object.entries(selector).some(([key, value]) => labels[key] !== value)) continue;
    const at = revisionOf(object);
    const node = { madeAt: at, readyAt: Infinity, goneAt: Infinity, ...made.get(name), labels };
    if (sandbox.isTrue(object, 'Ready')) node.readyAt = Math.min(node.readyAt, at);
    if (deleted) node.goneAt = at;
    made.set(name, node);
  }
  return [...made.keys()].sort().map((name) => ({ name, ...made.get(name)! }));
}

/** The revision at which Kueue first admitted it. */
export function admittedAt(gang: Gang) {
  return revisionOf(gang.versions.find((workload) => isConditionTrue(workload, 'Admitted'))!);
}
