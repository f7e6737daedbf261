/** A pool with a model of kube-scheduler, in which gangs do what their standings ask. A tick is one second. */
import fc from 'fast-check';
import { byRank } from '../../machines/rules/plans/ranking.ts';
import type { Contender, Fit, Pool, Standing } from '../../src/providers/placeholders/pool.ts';

const GPU = 'nvidia.com/gpu';
const takes = (gpus: number, cpu: number) => ({ [GPU]: gpus, cpu });
type Takes = ReturnType<typeof takes>;

const nodes = fc.record({
  has: fc.tuple(fc.constantFrom(2, 4, 8, 8), fc.constantFrom(32, 96, 96)).map(([gpus, cpu]) => takes(gpus, cpu)),
  zone: fc.constantFrom('a', 'a', 'b'),
  opensAt: fc.constantFrom(0, 0, 0, 5, 12),
});
const podSets = fc.record({
  count: fc.integer({ min: 1, max: 3 }),
  takes: fc.tuple(fc.constantFrom(1, 2, 4, 8), fc.constantFrom(4, 30, 60, 64)).map(([gpus, cpu]) => takes(gpus, cpu)),
});
const jobs = fc.record({
  podSets: fc.array(podSets, { minLength: 1, maxLength: 2 }),
  zone: fc.constantFrom(undefined, undefined, 'a', 'b'),
  priority: fc.constantFrom(0, 0, 10, 100),
  arrivesAt: fc.integer({ min: 0, max: 15 }),
  heldFor: fc.constantFrom(0, 0, 8),
  runsFor: fc.integer({ min: 1, max: 10 }),
  canPreempt: fc.constantFrom(true, true, false),
});
export const scenarios = fc.record({
  nodes: fc.array(nodes, { minLength: 2, maxLength: 6, size: 'max' }),
  jobs: fc.array(jobs, { minLength: 2, maxLength: 8, size: 'max' }),
  luck: fc.integer({ min: 1, max: 2 ** 30 }),
});
export type Scenario = typeof scenarios extends fc.Arbitrary<infer T> ? T : never;
export type Rule = (pool: Pool) => Map<string, Standing>;

interface Pod {
  name: string;
  job: Job;
  fit: Fit;
  exists: boolean;
  node?: string;
  boundAt?: number;
  pinnedTo?: string;
  isRefused: boolean;
}
type Job = Scenario['jobs'][number] & { id: string; rank: Contender['rank']; pods: Pod[]; readyAt?: number };

const holds = (room: Takes, taken: Takes[]) =>
  ([GPU, 'cpu'] as const).every((name) => taken.reduce((sum, each) => sum + each[name], 0) <= room[name]);
const takesOf = (pods: Pod[]) => pods.map(({ fit }) => fit.takes as Takes);

export class PoolModel {
  now = 0;
  readonly nodes;
  readonly jobs: Job[];
  /** What went against a rule. */
  readonly overtakings: string[] = [];
  readonly robberies: string[] = [];
  readonly pools: Pool[] = [];
  #luck: number;

  constructor(
    scenario: Scenario,
    private readonly rule: Rule,
  ) {
    this.#luck = scenario.luck;
    this.nodes = scenario.nodes.map((node, index) => ({ ...node, name: `n${index}` }));
    this.jobs = scenario.jobs.map((given, index) => {
      const id = `j${index}`;
      const rank = { priority: given.priority, reservedAt: given.arrivesAt, createdAt: 0, workload: id, check: '' };
      const job: Job = { ...given, id, rank, pods: [] };
      const usable = new Set(this.nodes.filter(({ zone }) => zone === (given.zone ?? zone)).map(({ name }) => name));
      for (const [part, { count, takes }] of given.podSets.entries()) {
        const fit = { takes, nodes: usable, isApart: false };
        for (let n = 0; n < count; n++)
          job.pods.push({ name: `${id}-${part}-${n}`, job, fit, exists: false, isRefused: false });
      }
      return job;
    });
  }

  /** Until every job that fits has ended, and then a while longer. */
  run() {
    const fitting = this.jobs.filter((job) => this.fits(job));
    while (this.now < 600 && !fitting.every((job) => this.#hasEnded(job))) this.#tick();
    for (let more = 0; more < 40; more++) this.#tick();
    return this;
  }

  /** By trying every way: whether the empty nodes hold the job, beside those pods. */
  fits(job: Job, beside: Pod[] = []) {
    const taken = new Map(this.nodes.map(({ name }) => [name, takesOf(beside.filter(({ node }) => node === name))]));
    const place = ([pod, ...rest]: Pod[], from = 0): boolean =>
      !pod ||
      this.nodes.some(({ name, has }, index) => {
        if (index < from) return false;
        const there = taken.get(name)!;
        there.push(pod.fit.takes as Takes);
        const isPlaced =
          pod.fit.nodes.has(name) && holds(has, there) && place(rest, rest[0]?.fit === pod.fit ? index : 0);
        there.pop();
        return isPlaced;
      });
    return place(job.pods);
  }

  #hasStarted = ({ readyAt = Infinity, heldFor }: Job) => this.now > readyAt + heldFor;
  #hasEnded = ({ readyAt = Infinity, heldFor, runsFor }: Job) => this.now > readyAt + heldFor + runsFor;
  #present = () => this.jobs.filter((job) => job.arrivesAt <= this.now && !this.#hasEnded(job));
  #on = (node: string) => this.#present().flatMap(({ pods }) => pods.filter((pod) => pod.node === node));

  #shuffled<T>(items: T[]) {
    const draw = () => (this.#luck = (this.#luck * 48_271) % 2_147_483_647);
    return items
      .map((item) => [draw(), item] as const)
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  }

  #pool(): Pool {
    const machines = this.nodes.map(({ name, has, opensAt }) => {
      const running = this.#on(name)
        .filter(({ job }) => this.#hasStarted(job))
        .map(({ fit, job }) => ({ takes: fit.takes, job: job.id }));
      return {
        name,
        createdAt: 0,
        allocatable: has,
        isOpen: opensAt <= this.now,
        awaited: [],
        isFresh: false,
        isQuiet: false,
        running,
      };
    });
    const gangs = this.#present()
      .filter((job) => !this.#hasStarted(job))
      .map(({ id, rank, pods, readyAt, canPreempt }) => {
        const members = pods.map(({ job: _job, ...member }) => member);
        return { id, rank, members, canPreempt, settledAt: readyAt && readyAt * 1000, shunned: new Set<string>() };
      });
    return { machines, gangs, now: this.now * 1000 };
  }

  #tick() {
    this.now += 1;
    const pool = this.#pool();
    this.pools.push(pool);
    const standings = this.rule(pool);
    const waiting = this.#present().filter(({ readyAt }) => readyAt === undefined);
    for (const job of this.#present())
      if (standings.has(job.id) && !this.#hasStarted(job)) this.#obey(job, standings.get(job.id)!, waiting);
    const unbound = this.#present().flatMap(({ pods }) => pods.filter(({ exists, node }) => exists && !node));
    for (const pod of this.#shuffled(unbound).sort((a, b) => +outranks(b) - +outranks(a))) this.#schedule(pod);
  }

  #obey(job: Job, { pins, leaves, yields, isWithheld }: Standing, waiting: Job[]) {
    if (job.readyAt === undefined && yields.size === 0 && job.pods.every(({ node }) => node)) {
      job.readyAt = this.now;
      const ahead = waiting.filter((other) => byRank(other.rank, job.rank) < 0);
      const first = ahead.sort((a, b) => byRank(a.rank, b.rank)).find((other) => this.fits(other));
      if (first && !this.fits(first, job.pods)) this.overtakings.push(`${job.id} before ${first.id} at ${this.now}`);
    }
    for (const pod of job.pods) {
      const { name, node, pinnedTo, exists } = pod;
      if (exists && (node ? leaves.has(name) || pins.has(name) : isWithheld || pins.get(name) !== pinnedTo))
        this.#delete(pod);
      else if (!exists && !isWithheld) Object.assign(pod, { exists: true, pinnedTo: pins.get(name) });
    }
  }

  #delete(pod: Pod) {
    if (pod.job.readyAt !== undefined) this.robberies.push(`${pod.name} at ${this.now}`);
    Object.assign(pod, { exists: false, node: undefined, boundAt: undefined, pinnedTo: undefined, isRefused: false });
  }

  /** Any node with room will do. To preempt, it removes all pods of lower priority and puts back those that still fit. */
  #schedule(pod: Pod) {
    const allowed = this.nodes.filter(
      ({ name, opensAt }) => opensAt <= this.now && pod.fit.nodes.has(name) && name === (pod.pinnedTo ?? name),
    );
    let node = this.#shuffled(allowed).find(({ name, has }) => holds(has, takesOf([pod, ...this.#on(name)])));
    const [target] = allowed;
    if (!node && target && outranks(pod)) {
      const lower = this.#on(target.name).filter((other) => !outranks(other) && !this.#hasStarted(other.job));
      const kept = [pod, ...this.#on(target.name).filter((other) => !lower.includes(other))];
      if (holds(target.has, takesOf(kept))) node = target;
      for (const other of node ? this.#shuffled(lower) : [])
        if (holds(target.has, takesOf([...kept, other]))) kept.push(other);
        else this.#delete(other);
    }
    Object.assign(
      pod,
      node ? { node: node.name, boundAt: this.now * 1000, isRefused: false } : { isRefused: !pod.pinnedTo },
    );
  }
}

const outranks = ({ pinnedTo, job }: Pod) => pinnedTo !== undefined && job.canPreempt;
