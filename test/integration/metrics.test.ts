import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { boundedLabel } from '../../src/telemetry/metrics/labels.ts';
import { admitting, build, setCondition, startRelay, type Relay } from '../../tools/sandbox/index.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false });
let relay: Relay;

beforeAll(async () => {
  relay = await startRelay(world.cluster.server);
  world.onStop(relay.stop);
  world.worker = await world.startWorker([], world.cluster.kubeconfigFor('usher', relay.url));
});

const scrape = async () => (await fetch(`${world.worker.httpUrl}/metrics`)).text();

async function samples() {
  const lines = [...(await scrape()).matchAll(/^(usher_\S+) (\S+)$/gm)];
  return Object.fromEntries(lines.map(([, name, value]) => [name, Number(value)]));
}

test('follow a Workload through the steps of a plan', async () => {
  const s = await world.scene({
    plan: {
      steps: [
        { config: 'reserved', name: 'cheap', nodeSelector: { pool: 'spot' } },
        { config: 'queued', timeout: '2h' },
      ],
    },
  });
  await s.submit({ podSets: [build.podSet('main', 4, { [build.GPU]: '2', 'rdma/hca': '1' })] });
  await s.reserve();
  await s.play((status) => {
    const reserved = status.conditions!.find(({ type }) => type === 'QuotaReserved')!;
    reserved.lastTransitionTime = new Date(Date.now() - 3_600_000).toISOString();
  });
  await s.answer('Failed', { reason: 'Stockout' });
  await s.checkSays(/Step 2/);
  const step = `{plan="${s.check}",step="2",previous_reason="Stockout"}`;
  await expect.poll(samples).toMatchObject({
    'usher_workloads{state="provisioning.waiting"}': 1,
    'usher_workloads{state="ready.admitted"}': 0,
    'usher_waiting_workloads{state="provisioning.waiting",cluster_queue="default"}': 1,
    'usher_idle_accelerators{resource="nvidia.com/gpu",kind="quota"}': 8,
    'usher_idle_accelerators{resource="nvidia.com/gpu",kind="placed"}': 0,
    [`usher_step_duration_seconds_count{plan="${s.check}",step="cheap",result="NextStep"}`]: 1,
    [`usher_step_info{plan="${s.check}",step="cheap",number="1",provider="ProvisioningRequest",pool="pool=spot"}`]: 1,
    [`usher_plan_step_checks${step}`]: 1,
    [`usher_plan_step_deadline_timestamp_seconds${step}`]:
      Date.parse((await s.request()).metadata.creationTimestamp) / 1000 + 7_200,
    'usher_outcomes_total{result="NextStep",reason="Stockout",class="reserved",step="1"}': 1,
    'usher_api_calls_total{verb="create",resource="provisioningrequests",code="201"}': 2,
  });
  expect((await samples()).usher_oldest_waiting_workload_age_seconds).toBeGreaterThanOrEqual(3_600);

  await s.answer('Provisioned');
  await expect.poll(samples).toMatchObject({
    'usher_workloads{state="provisioning.waiting"}': 0,
    'usher_workloads{state="ready.provisioned"}': 1,
    'usher_waiting_workloads{state="provisioning.waiting",cluster_queue="default"}': 0,
    'usher_idle_accelerators{resource="nvidia.com/gpu",kind="placed"}': 8,
    usher_oldest_waiting_workload_age_seconds: 0,
    'usher_provision_duration_seconds_count{class="queued"}': 1,
    'usher_outcomes_total{result="Ready",reason="Provisioned",class="queued",step="2"}': 1,
  });
  expect(await scrape()).not.toMatch(/^usher_plan_step|train|rdma/m);

  await s.play((status, workload) => {
    admitting(status, workload);
    setCondition(status, 'PodsReady', false, 'WaitForStart');
    for (const condition of status.conditions!)
      condition.lastTransitionTime = new Date(Date.now() - 600_000).toISOString();
  });
  await expect.poll(samples).toMatchObject({
    usher_admitted_without_pods_ready: 1,
    usher_oldest_admitted_without_pods_ready_age_seconds: expect.toSatisfy((age: number) => age >= 600 && age < 900),
    'usher_idle_accelerators{resource="nvidia.com/gpu",kind="quota"}': 0,
    usher_view_jumps_total: 0,
  });
});

test('show the shards, and a watch that fails', async () => {
  expect(await samples()).toMatchObject({
    'usher_worker_state{state="joined"}': 1,
    'usher_watch_healthy{resource="workloads"}': 1,
    usher_shards_owned: 256,
    'usher_shard_handovers_total{direction="gained"}': 256,
    'usher_shard_handovers_total{direction="lost"}': 0,
  });
  relay.cut('reset');
  await expect.poll(samples).toMatchObject({
    'usher_worker_state{state="stale"}': 1,
    'usher_watch_healthy{resource="workloads"}': 0,
  });
  relay.mend();
  await expect.poll(samples).toMatchObject({ 'usher_worker_state{state="joined"}': 1 });
});

test('are those that the docs list', async () => {
  const names = (text: string, pattern: RegExp) =>
    [...text.matchAll(pattern)].map(([, name, type]) => `${name} ${type}`).sort();
  const docs = readFileSync(new URL('../../docs/metrics.md', import.meta.url), 'utf8');
  expect(names(await scrape(), /^# TYPE (usher_\w+) (\w+)/gm)).toEqual(names(docs, /^\| `(usher_\w+)` \| (\w+)/gm));
});

test('a label keeps its first values, and no free text', () => {
  expect(['two words', 'a', 'b', 'c', 'a'].map(boundedLabel(2))).toEqual(['other', 'a', 'b', 'other', 'a']);
});
