/** What a worker asks of a real API server while its Workloads wait. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { TEMPLATES, WORKLOADS } from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { scoped } from '../../tools/sandbox/scope.ts';
import { callsSince, isPoll, quiet, tally } from './audit.ts';
import { CPU_SECONDS, WAITING, fleetMetric, startFleet } from './fleet.ts';
import { grouped, type Report, type Settings } from './report.ts';
import { restore } from './restore.ts';
import { specimen } from './specimen.ts';
import { startStage } from './stage.ts';

export async function idle({ idle: count, idleSeconds }: Settings): Promise<Report> {
  const { workload, template, request } = await specimen();
  return scoped(async (defer) => {
    const { cluster } = await startStage(defer);
    await restore(cluster, count, [
      [WORKLOADS, workload],
      [TEMPLATES, template],
      [REQUESTS, request],
    ]);
    const fleet = await startFleet(defer, { kubeconfig: cluster.kubeconfigFor('usher') });
    await fleet.settled(count);
    const offset = await quiet(cluster);
    const before = await fleetMetric(fleet, CPU_SECONDS);
    await sleep(1_000 * idleSeconds);
    const cpuSeconds = (await fleetMetric(fleet, CPU_SECONDS)) - before;
    assert.equal(await fleetMetric(fleet, WAITING), count, 'Every Workload must be waiting');
    const calls = callsSince(cluster, offset).filter(({ user }) => user === 'usher');
    const others = calls.filter((call) => !isPoll(call)).length;
    const line = {
      measure: `Calls in ${idleSeconds} s while ${grouped(count)} Workloads wait`,
      usher: `${calls.length - others} watches renewed or checked`,
      result: `${others} others`,
      target: { text: 'only watches', met: others === 0 },
    };
    return { lines: [line], raw: { cpuSeconds, calls: tally(calls, ({ verb, resource }) => `${verb} ${resource}`) } };
  });
}
