/** One Workload at a time, by turns through usher and through the built-in controller, in one cluster. */
import { setTimeout as sleep } from 'node:timers/promises';
import { startAutoscaler } from '../../tools/sandbox/index.ts';
import { scoped } from '../../tools/sandbox/scope.ts';
import { admitAll } from './burst.ts';
import { profileAt, startFleet } from './fleet.ts';
import { alternate, atMost, ratioOf, spread, times, type Report, type Settings } from './report.ts';
import { PROVISIONED } from './specimen.ts';
import { startStage, type Queue, type Step } from './stage.ts';

/** Lets the calls that follow one step end before the next step is timed. */
const REST_MS = 120;
const WARM_UP = 20;

export function latency({ samples, profile }: Settings): Promise<Report> {
  return scoped(async (defer) => {
    const stage = await startStage(defer, {});
    const { cluster } = stage;
    const script = () => ({ ...PROVISIONED, afterMs: REST_MS });
    defer((await startAutoscaler(cluster.clientFor('autoscaler'), { script })).stop);
    const kubeconfig = cluster.kubeconfigFor('usher');
    const fleet = await startFleet(defer, { kubeconfig, profile: profileAt(profile, 'latency') });
    await fleet.settled();
    const admit = async (queue: Queue, count = 1) => {
      const names = stage.names(count);
      await admitAll(stage, names, { send: (name) => stage.submit(name, queue), fleet });
      await sleep(REST_MS);
      return stage.steps.get(names[0]!)!;
    };
    for (const queue of ['usher', 'kueue'] as const) await admit(queue, WARM_UP);
    const [usher, builtIn] = await alternate(
      samples,
      () => admit('usher'),
      () => admit('kueue'),
    );

    const line = (measure: string, from: Step, to: Step) => {
      const [ours = [], theirs = []] = [usher, builtIn].map((runs) => runs.map((steps) => steps[to]! - steps[from]!));
      if (![...ours, ...theirs].every(Number.isFinite)) throw new Error(`A Workload was never ${from} or ${to}`);
      const ratio = ratioOf(ours, theirs);
      const against = `${spread(theirs, ' ms')} built-in`;
      return { measure, usher: spread(ours, ' ms'), against, result: times(ratio), target: atMost(ratio, 1) };
    };
    const lines = [
      line('Reservation to request, at rest', 'reserved', 'requested'),
      line('Provisioned to Ready, at rest', 'provisioned', 'ready'),
    ];
    return { lines, raw: { usher, builtIn } };
  });
}
