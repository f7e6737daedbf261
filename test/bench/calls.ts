/** The rows that count calls on a real API server: a fallback, a large gang, and the end of an order before a long line. */
import assert from 'node:assert/strict';
import { ADMISSION_CHECKS, PLANS, PODS, WORKLOADS, groupOf } from '../../src/kube/resources.ts';
import type { ProvisioningPlan, Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { scoped, type Defer } from '../../tools/sandbox/scope.ts';
import { callsSince, isEvent, isPoll, quiet, tally } from './audit.ts';
import { CPU_SECONDS, fleetMetric, startFleet } from './fleet.ts';
import { restore } from './restore.ts';
import { alternate, atMost, grouped, median, ratioOf, spread, times, type Report, type Settings } from './report.ts';
import { PROVISIONED, RESERVATION, specimen } from './specimen.ts';
import { inLanes, startStage, type Stage } from './stage.ts';

const { build, waitFor } = sandbox;
const FALLBACKS = 150;
const GANG = 512;
const ENDINGS = 20;

async function stageWithPlan(defer: Defer, spec: ProvisioningPlan['spec']) {
  const stage = await startStage(defer);
  const { client } = stage.cluster;
  await sandbox.createAll(
    client,
    build.config('second', { provisioningClassName: 'second' }),
    build.plan('usher', spec),
  );
  const parameters = { apiGroup: groupOf(PLANS), kind: PLANS.kind };
  await client.merge(ADMISSION_CHECKS, { name: 'usher' }, { spec: { parameters } });
  return stage;
}

async function startWorker(defer: Defer, { cluster }: Stage, actors?: number) {
  const fleet = await startFleet(defer, { kubeconfig: cluster.kubeconfigFor('usher') });
  await fleet.settled(actors);
  return fleet;
}

/** usher's calls during `work`, less its watches. */
async function callsDuring({ cluster }: Stage, work: () => Promise<unknown>) {
  const offset = await quiet(cluster);
  await work();
  await quiet(cluster);
  const calls = callsSince(cluster, offset).filter((call) => call.user === 'usher' && !isPoll(call));
  const events = calls.filter(isEvent).length;
  return {
    all: calls.length,
    events,
    kinds: tally(calls, ({ verb, resource, code }) => `${verb} ${resource} ${code}`),
  };
}

export function fallback(): Promise<Report> {
  return scoped(async (defer) => {
    const stage = await stageWithPlan(defer, { steps: [{ config: 'usher' }, { config: 'second' }] });
    const { client } = stage.cluster;
    const { guard } = await startWorker(defer, stage);
    const atStep = (step: number) => async () =>
      (await client.list<Workload>(WORKLOADS)).every(({ status }) =>
        status?.admissionChecks?.[0]?.message.startsWith(`Step ${step}`),
      );
    await inLanes(8, stage.names(FALLBACKS), async (name) =>
      sandbox.reserve(client, (await stage.submit(name, 'usher')).metadata, RESERVATION),
    );
    await waitFor('the first step', atStep(1), { guard, everyMs: 1_000 });
    const requests = await client.list<ProvisioningRequest>(REQUESTS);
    const raw = await callsDuring(stage, async () => {
      await inLanes(8, requests, ({ metadata }) => sandbox.answer(client, metadata, { type: 'Failed' }));
      await waitFor('the second step', atStep(2), { guard, everyMs: 1_000 });
    });
    const each = (raw.all - raw.events) / FALLBACKS;
    const measure = `Calls for a fallback, events aside, over ${FALLBACKS}`;
    return { lines: [{ measure, usher: each.toFixed(2), target: atMost(each, 6, '') }], raw };
  });
}

export function gang(): Promise<Report> {
  return scoped(async (defer) => {
    const stage = await stageWithPlan(defer, { steps: [{ provider: 'Placeholders' }] });
    const { client } = stage.cluster;
    const pool = { name: 'gpus', max: 8, resources: { [build.GPU]: `${GANG / 8}` } };
    const nodes = Array.from({ length: pool.max }, (_, index) => build.node(`gpus-${index}`, pool));
    defer((await sandbox.startControlPlane(stage.cluster, { controllers: [] })).stop);
    defer((await sandbox.startKubelet(client)).stop);
    await sandbox.createAll(client, ...build.placeholderSetup(), ...nodes);
    const { guard } = await startWorker(defer, stage);
    const ref = { namespace: 'default', name: 'gang' };
    const raw = await callsDuring(stage, async () => {
      await sandbox.createAll(
        client,
        build.workload(ref.name, { queue: 'usher', podSets: [build.podSet('main', GANG)] }),
      );
      await sandbox.reserve(client, ref, RESERVATION);
      await waitFor('the gang to be Ready', () => stage.steps.get(ref.name)?.ready, { guard });
      await sandbox.admit(client, ref);
      await sandbox.finish(client, ref);
      await waitFor('the clean-up', async () => (await client.list(PODS, { metadataOnly: true })).length === 0, {
        guard,
        everyMs: 1_000,
      });
    });
    assert.equal(raw.kinds['create pods 201'], GANG);
    const measure = `Calls for a gang of ${GANG} placeholders, from order to clean-up`;
    return { lines: [{ measure, usher: `${raw.all}`, target: atMost(raw.all, 540, '') }], raw };
  });
}

function endOrdersBefore(count: number) {
  return scoped(async (defer) => {
    const stage = await stageWithPlan(defer, { maxInFlight: 1, steps: [{ config: 'usher' }] });
    const { client } = stage.cluster;
    const workload = structuredClone((await specimen()).workload);
    workload.status!.admissionChecks![0]!.message = 'waiting for a turn: ProvisioningPlan "usher" has maxInFlight 1';
    await restore(stage.cluster, count, [[WORKLOADS, workload]]);
    const fleet = await startWorker(defer, stage, count);
    const open = async () => (await client.list<ProvisioningRequest>(REQUESTS)).find(({ status }) => !status);
    const endOrders = async (endings: number) => {
      for (let ended = 0; ended < endings; ended++)
        await sandbox.answer(client, (await waitFor('an open order', open, fleet)).metadata, PROVISIONED);
      await waitFor('the next order', open, fleet);
    };
    await endOrders(ENDINGS);
    const before = await fleetMetric(fleet, CPU_SECONDS);
    const calls = await callsDuring(stage, () => endOrders(ENDINGS));
    // A scrape visits every actor, and its own cost is in the figure of the next.
    const [after, again] = [await fleetMetric(fleet, CPU_SECONDS), await fleetMetric(fleet, CPU_SECONDS)];
    return {
      calls: calls.all / ENDINGS,
      cpuMs: (1_000 * (after - before - (again - after))) / ENDINGS,
      kinds: calls.kinds,
    };
  });
}

export async function line({ rounds }: Settings): Promise<Report> {
  await specimen();
  const [long, short] = await alternate(
    rounds,
    () => endOrdersBefore(10_000),
    () => endOrdersBefore(1_000),
  );
  const compare = (what: string, field: 'calls' | 'cpuMs', unit: string) => {
    const [ours = [], theirs = []] = [long, short].map((runs) => runs.map((run) => run[field]));
    return {
      measure: `${what} when one order ends, with a line of ${grouped(10_000)}`,
      usher: spread(ours, unit),
      against: `${spread(theirs, unit)} with ${grouped(1_000)}`,
      result: times(ratioOf(ours, theirs)),
      target: { text: 'the same, within 10%', met: median(ours) <= 1.1 * median(theirs) },
    };
  };
  return { lines: [compare('Calls', 'calls', ''), compare('CPU', 'cpuMs', ' ms')], raw: { long, short } };
}
