/** The slices of elastic jobs: what a new one need not order, and which finished ones still have pods. */
import { servingStep } from '../../machines/rules/numbering.ts';
import { isTrue, type Growth, type TemplateView } from '../../machines/rules/view.ts';
import { keyOf } from '../kube/resources.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';

const isReplaced = ({ conditions: { Finished } }: StoredWorkload): boolean =>
  Finished?.status === true && Finished.reason === 'WorkloadSliceReplaced';
const hasRun = (slice: StoredWorkload): boolean => isTrue(slice, 'Admitted') && !isTrue(slice, 'Evicted');

export class ElasticJobs {
  /** The keys of each job's slices. */
  readonly #slices = new Map<string, Set<string>>();

  constructor(
    private readonly workloads: ReadonlyMap<string, StoredWorkload>,
    private readonly templatesOf: (key: string) => readonly Partial<TemplateView>[],
  ) {}

  /** The keys of the other slices whose views change with this one's. */
  set(key: string, before: StoredWorkload | undefined, after: StoredWorkload | undefined): string[] {
    const job = (after ?? before)?.slice?.job;
    if (job === undefined) return [];
    const keys = this.#slices.get(job) ?? new Set();
    keys[after ? 'add' : 'delete'](key);
    if (keys.size > 0) this.#slices.set(job, keys);
    else this.#slices.delete(job);
    return [...keys].filter((other) => other !== key);
  }

  /** An eviction stops all the job's pods, and after that a slice orders for every one. */
  growthOf(workload: StoredWorkload): Growth | undefined {
    if (workload.evictions > 0) return undefined;
    const earlier = this.#earlier(workload);
    const running = earlier.find(hasRun);
    if (!running?.slice || earlier.slice(0, earlier.indexOf(running)).some(({ evictions }) => evictions > 0))
      return undefined;
    // A slice that added no pod of a managed pod set has no template, so one before it says the step.
    const stepOf = (slice: StoredWorkload, check: string): number[] =>
      this.templatesOf(keyOf(slice)).flatMap(({ stamp }) =>
        stamp?.check === check ? servingStep(slice, check, stamp.step) : [],
      );
    const served = Object.entries(running.slice.podSetUpdates).map(([check, podSetUpdates]) => {
      const [step] = earlier.filter(hasRun).flatMap((slice) => stepOf(slice, check));
      return [check, { step, podSetUpdates }] as const;
    });
    return {
      running: Object.fromEntries(running.podSets.map(({ name, count }) => [name, count])),
      served: Object.fromEntries(served),
    };
  }

  /** Whether the slice before this one is gone, so that what it had is not known. */
  hasLostTrack({ slice, evictions }: StoredWorkload): boolean {
    return slice?.replaces !== undefined && evictions === 0 && !this.workloads.has(slice.replaces);
  }

  podsRunOn(workload: StoredWorkload): boolean {
    if (!workload.slice || !isReplaced(workload) || !hasRun(workload)) return false;
    const later = [...(this.#slices.get(workload.slice.job) ?? [])]
      .flatMap((key) => this.workloads.get(key) ?? [])
      .filter((slice) => this.#earlier(slice).some(({ uid }) => uid === workload.uid));
    return later.every(({ evictions }) => evictions === 0) && later.some((slice) => !isTrue(slice, 'Finished'));
  }

  /** Newest first. */
  #earlier({ slice }: StoredWorkload): StoredWorkload[] {
    const chain: StoredWorkload[] = [];
    let previous = this.workloads.get(slice?.replaces ?? '');
    while (previous?.slice && previous.slice.job === slice?.job && !chain.includes(previous)) {
      chain.push(previous);
      previous = this.workloads.get(previous.slice.replaces ?? '');
    }
    return chain;
  }
}
