/** The longest wait from submission to Admitted across each fault, beside a run with none. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { scoped, startAutoscaler, startScheduler } from '../../tools/sandbox/index.ts';
import { admitAll } from './burst.ts';
import { startFleet, type Fleet } from './fleet.ts';
import { atMost, progress, spread, type Line, type Report, type Settings } from './report.ts';
import { startStage, type Stage } from './stage.ts';

const EVERY_MS = 250;
const LOAD_MS = 10_000;
const FAULT_AT_MS = 2_000;
const OUTAGE_MS = 5_000;

const FAULTS = {
  'no fault': async () => undefined,
  'a kill': ({ members }: Fleet) => members.pop()!.kill(),
  'a pause of 5 s': async ({ members: [victim] }: Fleet) => {
    victim!.signal('SIGSTOP');
    await sleep(OUTAGE_MS);
    victim!.signal('SIGCONT');
  },
  'a graceful stop': ({ members }: Fleet) => members.pop()!.stop(),
  'a wiped NATS': async ({ nats }: Fleet) => {
    await nats.stopNode(0, { wipe: true });
    await sleep(OUTAGE_MS);
    await nats.startNode(0);
  },
};
type Fault = keyof typeof FAULTS;

function longestWait(stage: Stage, fault: Fault) {
  return scoped(async (defer) => {
    const fleet = await startFleet(defer, { kubeconfig: stage.cluster.kubeconfigFor('usher'), size: 3 });
    await fleet.settled();
    await admitAll(stage, stage.names(12), { send: (name) => stage.submit(name, 'usher'), fleet });
    // The worst case: the first Workload after the fault is the victim's, whichever worker that is.
    const names = stage.names(LOAD_MS / EVERY_MS);
    const victim = fault === 'a pause of 5 s' ? fleet.members[0]! : fleet.members.at(-1)!;
    const first = names.findIndex((name) => fleet.assignment().ownerOf(`default/${name}`) === victim.id);
    names.splice(FAULT_AT_MS / EVERY_MS, 0, ...names.splice(first, 1));

    const start = Date.now();
    const dueAt = (name: string) => start + names.indexOf(name) * EVERY_MS;
    const send = (name: string) => sleep(Math.max(0, dueAt(name) - Date.now())).then(() => stage.submit(name, 'usher'));
    await Promise.all([
      sleep(FAULT_AT_MS).then<unknown>(() => FAULTS[fault](fleet)),
      admitAll(stage, names, { send, fleet }),
    ]);
    const seconds = Math.max(...names.map((name) => stage.steps.get(name)!.admitted! - dueAt(name))) / 1_000;
    progress(`${fault}: the longest wait is ${seconds.toFixed(2)} s`);
    return seconds;
  });
}

export function failover({ rounds }: Settings): Promise<Report> {
  return scoped(async (defer) => {
    const stage = await startStage(defer);
    defer((await startAutoscaler(stage.cluster.clientFor('autoscaler'))).stop);
    defer((await startScheduler(stage.cluster.clientFor('kueue'))).stop);
    const waits = new Map(Object.keys(FAULTS).map((fault) => [fault as Fault, [] as number[]]));
    for (let round = 0; round < rounds; round++)
      for (const [fault, runs] of round % 2 ? [...waits].reverse() : waits) runs.push(await longestWait(stage, fault));
    const requests = await stage.cluster.client.list(REQUESTS, { metadataOnly: true });
    assert.equal(requests.length, stage.steps.size, 'There must be one request for each Workload');

    const calm = Math.max(...waits.get('no fault')!);
    const lines = [...waits].map(([fault, runs]): Line => {
      const line = {
        measure: `Longest wait to Admitted, 3 workers, 4 a second, across ${fault}`,
        usher: spread(runs, ' s', 2),
      };
      const worst = Math.max(...runs);
      if (fault === 'no fault') return line;
      if (fault === 'a kill' || fault === 'a pause of 5 s') return { ...line, target: atMost(worst, 3, ' s') };
      const result = `${(worst - calm).toFixed(2)} s over no fault`;
      return { ...line, result, target: atMost(worst - calm, 0.5, ' s over') };
    });
    return { lines, raw: Object.fromEntries(waits) };
  });
}
