/** Rules 11 and 12, for the Jobs that cross flavors. They share no node with the others, so each is judged alone. */
import type { Workload } from '../../../src/kueue/objects.ts';
import { MARKET, MARKETS, MOVER_SIZE, MOVING, RECOVER_SECONDS, lastMarketOf, losesNode } from '../markets.ts';
import { checkIn, evictionsOf, holdsNode, isLive, isTrue, originOf, type Change, type Pod } from '../objects.ts';
import { CLOCK_ERROR_MS, type Problems } from './cluster-state.ts';

const flavorOf = ({ status }: Workload): string | undefined =>
  Object.values(status?.admission?.podSetAssignments[0]?.flavors ?? {})[0];
const isRunning = (workload?: Workload): boolean => !!workload && isLive(workload) && isTrue(workload, 'Admitted');

/** One Job, as it stands at some point of its history. */
export class Mover {
  workload?: Workload;
  /** By uid. */
  readonly objects = new Map<string, Change>();
  /** The flavor of each reservation, by its count of evictions. */
  readonly flavors = new Map<number, string | undefined>();
  admittedAt = Infinity;
  furthestStep = 1;

  constructor(readonly name: string) {}

  pods(kind: 'Pod' | 'JobPod'): Pod[] {
    return [...this.objects.values()].flatMap((change) => (change.kind === kind ? change.object : []));
  }

  apply(change: Change): void {
    const { kind, object, deleted, at } = change;
    if (kind === 'Workload') {
      if (isRunning(object) && !isRunning(this.workload)) this.admittedAt = at;
      if (isLive(object)) this.flavors.set(evictionsOf(object), flavorOf(object));
      this.workload = object;
      return;
    }
    if (deleted) this.objects.delete(object.metadata.uid);
    else this.objects.set(object.metadata.uid, change);
    if (kind === 'Pod' && !deleted) this.furthestStep = Math.max(this.furthestStep, originOf(object).step);
  }
}

function* ordersOnItsFlavor(mover: Mover, change: Change): Problems {
  if ((change.kind !== 'Pod' && change.kind !== 'JobPod') || mover.objects.has(change.object.metadata.uid)) return;
  const { metadata, spec } = change.object;
  if (JSON.stringify(spec.affinity ?? {}).includes(MARKET)) yield `${metadata.name} has the affinity that steers Kueue`;
  if (change.kind === 'JobPod') return;
  const { step, round, attempt } = originOf(change.object);
  const [wanted, reserved] = [MARKETS[step - 1], mover.flavors.get(round)];
  if (attempt !== 1) yield `${metadata.name} is for attempt ${attempt}, though no attempt has failed`;
  if (reserved !== wanted || spec.nodeSelector?.[MARKET] !== wanted)
    yield `${metadata.name} is for step ${step}, on ${spec.nodeSelector?.[MARKET]}, with quota on ${reserved}`;
  // A worker that wakes late can make a placeholder for a reservation that has ended.
  if (step < mover.furthestStep && mover.workload && round === evictionsOf(mover.workload))
    yield `${metadata.name} is for step ${step}, after step ${mover.furthestStep}`;
}

/** Rule 11. */
export function* staysOnItsFlavor(mover: Mover, change: Change): Problems {
  yield* ordersOnItsFlavor(mover, change);
  if (change.kind !== 'Workload' || checkIn(change.object, MOVING)?.state !== 'Ready') return;
  if (checkIn(mover.workload, MOVING)?.state === 'Ready') return;
  const own = mover.pods('Pod').filter((pod) => originOf(pod).round === evictionsOf(change.object));
  const held = own.filter(holdsNode).length;
  if (held < MOVER_SIZE)
    yield `it turned Ready on ${flavorOf(change.object)} with ${held} of ${MOVER_SIZE} placeholders`;
}

/** Rule 11, at the end. */
export function* endsOnItsFlavor(mover: Mover): Problems {
  const { workload, name } = mover;
  const market = lastMarketOf(name);
  const running = mover.pods('JobPod').filter((pod) => holdsNode(pod) && pod.spec.nodeSelector?.[MARKET] === market);
  if (!workload || !isRunning(workload) || flavorOf(workload) !== market || running.length !== MOVER_SIZE)
    return yield `${running.length} of its pods run on ${market}, with quota on ${workload && flavorOf(workload)}`;
  const left = [...mover.objects.values()].find(
    ({ kind, object }) =>
      (kind === 'Pod' || kind === 'PodTemplate') && originOf(object).round !== evictionsOf(workload),
  );
  if (left) yield `${left.object.metadata.name} is left from an earlier reservation`;
}

/** Rule 12. A node is taken only once the Job runs, so an eviction sooner than `recoverWithin` after that is early. */
export function* leavesOnlyAfterLoss(mover: Mover, change: Change): Problems {
  const { workload, name, admittedAt } = mover;
  if (change.kind !== 'Workload' || !workload || !isRunning(workload) || isRunning(change.object)) return;
  if (!losesNode(name) || flavorOf(workload) !== 'spot')
    yield `it was evicted from ${flavorOf(workload)}, and had lost no node`;
  else if (change.at + CLOCK_ERROR_MS < admittedAt + RECOVER_SECONDS * 1000)
    yield 'it was evicted before its time to recover was over';
}
