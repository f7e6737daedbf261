/** What a Ready check has Kueue put on the job's pods, so that they start on the machines that were ordered. */
import type { Scope } from './scope.ts';
import { actsOnLoss } from './steps.ts';
import { updatesOfEarlierSlice } from './verdict.ts';
import type { OrderView, PodSetUpdate, PodSetView, Step, Strings, WorkloadView } from './view.ts';

/** usher watches the pods that have this label. Its value is a `followValue`. */
export const FOLLOW_LABEL = 'kueue-usher.dev/follow';
/** A placeholder has no host port, so it keeps away from pods with a label that names the port. */
export const PORT_LABEL_PREFIX = 'port.kueue-usher.dev/';

/** Names one reservation of one Workload. */
export function followedId({ uid, evictions }: Pick<WorkloadView, 'uid' | 'evictions'>): string {
  return `${uid}.${evictions}`;
}

/** For the pods of the pod set that has this index in the Workload. */
export function followValue(workload: Pick<WorkloadView, 'uid' | 'evictions'>, podSet: number): string {
  return `${followedId(workload)}.${podSet}`;
}

export function portLabels(hostPorts: readonly string[] = []): Strings {
  return Object.fromEntries(hostPorts.map((port) => [PORT_LABEL_PREFIX + port, 'held']));
}

const unlessEmpty = (strings: Strings): Strings | undefined => (Object.keys(strings).length > 0 ? strings : undefined);

/** `orders` are the step's, which have all arrived, and `selector` is what the step asks of nodes. */
export function podSetUpdatesFor(
  scope: Scope,
  step: Step,
  orders: readonly OrderView[],
  selector: Strings,
): PodSetUpdate[] {
  const { workload } = scope.view;
  const [first, last] = [orders[0], orders.at(-1)];
  const annotations = Object.fromEntries(orders.flatMap((order) => Object.entries(order.annotations)));
  const holdsMachines = last?.handOverMs !== undefined;
  // Its pods show when each placeholder can go, which domains have room, and whether the machines really came.
  // They also show which nodes it loses, and for how long it really runs.
  const isFollowed =
    holdsMachines ||
    actsOnLoss(step) ||
    [first?.terms.domains, step.coolDown, step.price].some((each) => each !== undefined);

  // One update cannot give each slice its own domain.
  const pinsOf = ({ name }: PodSetView): Strings =>
    Object.fromEntries(
      (last?.domains ?? first?.terms.domains ?? []).flatMap(({ key, podSets, values }) =>
        podSets.includes(name) && values.length === 1 && values[0] ? [[key, values[0]]] : [],
      ),
    );
  const portsOf = ({ needs }: PodSetView): Strings => portLabels(holdsMachines ? needs?.hostPorts : []);
  const ofOrdered = (podSet: PodSetView): PodSetUpdate => {
    const follow = followValue(workload, workload.podSets.indexOf(podSet));
    return {
      name: podSet.name,
      annotations,
      nodeSelector: unlessEmpty({ ...selector, ...pinsOf(podSet) }),
      ...(isFollowed && { labels: { [FOLLOW_LABEL]: follow, ...portsOf(podSet) } }),
      ...(step.shaping?.tolerations && { tolerations: step.shaping.tolerations }),
    };
  };
  // A launcher that is not ordered must still join its workers' domain, and leave their ports alone.
  const ofOther = (podSet: PodSetView): PodSetUpdate | [] => {
    const [nodeSelector, labels] = [unlessEmpty(pinsOf(podSet)), unlessEmpty(portsOf(podSet))];
    return (nodeSelector ?? labels) ? { name: podSet.name, annotations: {}, nodeSelector, labels } : [];
  };

  const earlier = updatesOfEarlierSlice(scope) ?? [];
  const podSets = workload.podSets.filter(({ name }) => !earlier.some((each) => each.name === name));
  const isOrdered = ({ name }: PodSetView): boolean => first?.stamp.podSets.includes(name) === true;
  const others = earlier.length > 0 ? [] : podSets.filter((each) => !isOrdered(each));
  return [...earlier, ...podSets.filter(isOrdered).map(ofOrdered), ...others.flatMap(ofOther)];
}
