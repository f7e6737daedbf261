/** The pools that a cluster shows, from Karpenter's NodePools or else from its nodes. */
import type { V1Node, V1NodeSelectorRequirement, V1Taint } from '@kubernetes/client-node';
import type { Strings } from '../../../machines/rules/view.ts';
import { resource, type KubeObject } from '../../kube/resources.ts';

export const NODE_POOLS = resource('karpenter.sh/v1', 'NodePool');
export const ZONE = 'topology.kubernetes.io/zone';

export interface NodePool extends KubeObject {
  spec: {
    limits?: Readonly<Record<string, unknown>>;
    template: {
      metadata?: { labels?: Strings };
      spec: { requirements?: readonly V1NodeSelectorRequirement[]; taints?: readonly V1Taint[] };
    };
  };
}

export interface Pool {
  /** As a comment names it: `NodePool gpus`, or `node gpu-1`. */
  readonly source: string;
  /** By label, the values that its nodes can have. */
  readonly labels: ReadonlyMap<string, readonly string[]>;
  readonly taints: readonly V1Taint[];
  /** The resources that something shows it to have. */
  readonly resources: readonly string[];
  /** It lists every value that it can have, where a node shows only its own. */
  readonly isDeclared: boolean;
}

const KARPENTER_TYPE = 'karpenter.sh/capacity-type';
const RESERVED = /^(reserved|capacity.block)$/i;
const SPOT = /^(spot|preemptible)$/i;
const SPOT_FLAG = /(^|[/-])(spot|preemptible)$/;

const asChoices = (labels: Strings = {}): [string, string[]][] =>
  Object.entries(labels).map(([key, value]) => [key, [value]]);

function ofNodePool({ metadata: { name }, spec: { template, limits = {} } }: NodePool, nodes: readonly V1Node[]): Pool {
  const { requirements = [], taints = [] } = template.spec;
  const listed = requirements.flatMap(({ key, operator, values = [] }) =>
    operator === 'In' ? [[key, values] as const] : [],
  );
  const own = nodes.filter(({ metadata }) => metadata?.labels?.['karpenter.sh/nodepool'] === name).map(ofNode);
  return {
    source: `NodePool ${name}`,
    labels: new Map<string, readonly string[]>([...listed, ...asChoices(template.metadata?.labels)]),
    taints,
    resources: [...Object.keys(limits), ...taints.map(({ key }) => key), ...own.flatMap(({ resources }) => resources)],
    isDeclared: true,
  };
}

function ofNode({ metadata, spec, status }: V1Node): Pool {
  return {
    source: `node ${metadata?.name}`,
    labels: new Map(asChoices(metadata?.labels)),
    taints: (spec?.taints ?? []).filter(({ key }) => !/^node\.kubernetes\.io\/|ClusterAutoscaler/.test(key)),
    resources: Object.entries(status?.capacity ?? {}).flatMap(([name, amount]) => (amount === '0' ? [] : name)),
    isDeclared: false,
  };
}

/** Those that can have one of the resources. A NodePool need not say so, so if none does, all of them count. */
export function poolsWith(
  resources: readonly string[],
  nodePools: readonly NodePool[],
  nodes: readonly V1Node[],
): Pool[] {
  const all = nodePools.length > 0 ? nodePools.map((each) => ofNodePool(each, nodes)) : nodes.map(ofNode);
  const shown = all.filter((pool) => resources.some((name) => pool.resources.includes(name)));
  return resources.length === 0 || (shown.length === 0 && nodePools.length > 0) ? all : shown;
}

export function within(pools: readonly Pool[], selector: Strings = {}): Pool[] {
  const allows = ({ labels, isDeclared }: Pool, [key, value]: [string, string]): boolean =>
    labels.get(key)?.includes(value) ?? isDeclared;
  return pools.filter((pool) => Object.entries(selector).every((entry) => allows(pool, entry)));
}

export function valuesOf(pools: readonly Pool[], key: string): string[] {
  return [...new Set(pools.flatMap(({ labels }) => labels.get(key) ?? []))].sort();
}

export function isSpotTaint({ key, value = '' }: V1Taint): boolean {
  return SPOT_FLAG.test(key) || SPOT.test(value);
}

export interface CapacityType {
  readonly name: 'reserved' | 'spot' | 'on-demand';
  /** Absent where only the lack of a label tells such nodes. */
  readonly selector?: Strings;
}

/** The cheapest first, by the label that tells spot nodes from others. Empty if none does. */
export function capacityTypesOf(pools: readonly Pool[]): CapacityType[] {
  const keys = [...new Set([KARPENTER_TYPE, ...pools.flatMap(({ labels }) => [...labels.keys()]).sort()])];
  const isSpot = (key: string, value: string): boolean => SPOT.test(value) || (SPOT_FLAG.test(key) && value === 'true');
  const key = keys.find((each) => valuesOf(pools, each).some((value) => isSpot(each, value) || RESERVED.test(value)));
  if (key === undefined) return [];
  const values = valuesOf(pools, key);
  const [reserved, spot] = [values.find((value) => RESERVED.test(value)), values.find((value) => isSpot(key, value))];
  const others = values.filter((value) => value !== reserved && value !== spot);
  const onDemand = others.find((value) => /^on.?demand$/i.test(value));
  const isAllCheap = others.length === 0 && pools.every((pool) => pool.isDeclared && pool.labels.has(key));
  const typeOf = (name: CapacityType['name'], value?: string): CapacityType[] =>
    value === undefined ? [] : [{ name, selector: { [key]: value } }];
  const rest = onDemand !== undefined || isAllCheap ? typeOf('on-demand', onDemand) : [{ name: 'on-demand' } as const];
  return [...typeOf('reserved', reserved), ...typeOf('spot', spot), ...rest];
}
