/** Metrics of the worker itself: its calls, its watches and its place in the fleet. */
import { Counter, Gauge, type Registry } from 'prom-client';
import { workerMachine } from '../../../machines/worker.ts';
import type { Worker } from '../../sharding/worker.ts';

export function countCallsAndHandovers(worker: Worker, registry: Registry): void {
  const registers = [registry];
  const calls = new Counter({
    name: 'usher_api_calls_total',
    help: 'Calls to the API server. The code is 0 when no answer came.',
    labelNames: ['verb', 'resource', 'code'],
    registers,
  });
  worker.on('call', (verb, { plural }, code) => calls.inc({ verb, resource: plural, code }));

  const handovers = new Counter({
    name: 'usher_shard_handovers_total',
    help: 'Shards that this worker has gained or lost, its first ones included.',
    labelNames: ['direction'],
    registers,
  });
  for (const direction of ['gained', 'lost']) handovers.inc({ direction }, 0);
  let before = new Set<number>();
  worker.membership.on('assigned', ({ owned }) => {
    const kept = owned.filter((shard) => before.has(shard)).length;
    handovers.inc({ direction: 'gained' }, owned.length - kept);
    handovers.inc({ direction: 'lost' }, before.size - kept);
    before = new Set(owned);
  });
}

type Sample = readonly [value: number, label?: string];

/** Values that the worker's parts keep themselves, read at each scrape. */
export function readHealth(worker: Worker, registry: Registry, historyDropped: () => number): void {
  const { membership, watches, host, recorder } = worker;
  const define = (name: string, help: string, read: () => Sample[], label?: string): void => {
    const collect = (): void => {
      metric.reset();
      for (const [value, text] of read()) metric.inc(label ? { [label]: text } : {}, value);
    };
    const options = { name, help, labelNames: label ? [label] : [], registers: [registry], collect };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  };
  const single = (name: string, help: string, read: () => number): void => define(name, help, () => [[read()]]);
  const byWatch = (name: string, help: string, read: (watch: (typeof watches.all)[number]) => number): void =>
    define(name, help, () => watches.all.map((watch) => [read(watch), watch.name]), 'resource');

  const states = (): Sample[] =>
    Object.keys(workerMachine.states).map((state) => [+(state === membership.state), state]);
  define('usher_worker_state', '1 for the state that this worker is in.', states, 'state');
  single(
    'usher_workers',
    'Workers that this one divides the shards with, itself included.',
    () => membership.assignment?.members.length ?? 0,
  );
  single('usher_shards', 'Shards in the fleet.', () => worker.options.shards);
  single('usher_shards_owned', 'Shards that this worker owns.', () => membership.assignment?.owned.length ?? 0);
  single('usher_backlog', 'Workloads whose latest view has yet to reach their actor.', () => host.backlog);
  byWatch('usher_watch_healthy', '1 while the watch has listed and is not failing.', (watch) => +watch.healthy);
  byWatch(
    'usher_watch_silence_seconds',
    'Time since the watch last heard from the server.',
    (watch) => watch.silentMs / 1000,
  );
  byWatch('usher_watch_restarts_total', 'Times that the watch was opened again.', (watch) => watch.restarts);
  // A fault that has healed stays at 0, so that a graph shows its end.
  const { faults } = worker.client;
  const topics = new Set(['api-server', 'api-credentials', 'clock', ...faults.active.map(({ topic }) => topic)]);
  faults.on('raised', ({ topic }) => topics.add(topic));
  const faulty = (): Sample[] =>
    [...topics].map((topic) => [+faults.active.some((fault) => fault.topic === topic), topic]);
  define('usher_faults', '1 while a connection, a credential, a right or the clock is at fault.', faulty, 'topic');
  single(
    'usher_clock_offset_seconds',
    'The API server’s time minus this machine’s.',
    () => worker.client.clockOffsetMs / 1000,
  );
  single('usher_malformed_heartbeats_total', 'Heartbeats that could not be read.', () => membership.malformed);
  single('usher_events_dropped_total', 'Kubernetes events that were given up.', () => recorder.dropped);
  single('usher_history_dropped_total', 'History records that were given up.', historyDropped);
}
