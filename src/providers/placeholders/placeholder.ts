/** One placeholder, as the watch shows it. */
import type { V1Pod } from '@kubernetes/client-node';
import { cut } from '../../../machines/rules/text.ts';
import type { KubeObject } from '../../kube/resources.ts';
import { sharedText } from '../../util/sharing.ts';
import { shapeOf, type Shape } from './shape.ts';

export type Pod = KubeObject & Pick<V1Pod, 'spec' | 'status'>;

export interface Placeholder {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly shape: Shape;
  readonly pinnedTo?: string;
  readonly node?: string;
  readonly boundAt?: number;
  /** A kubelet has taken it on. Its image need not have been pulled. */
  readonly isAccepted: boolean;
  readonly isPreempted: boolean;
  readonly ended: boolean;
  /** The kubelet's reason, if it ended for a fault of its node. */
  readonly rejection?: string;
  readonly deleting: boolean;
  /** Why the scheduler has given it no node. */
  readonly unscheduled?: { readonly gated: boolean; readonly message: string };
}

/** A pod that ends for one of these says nothing about the pods that come after it. */
const NO_FAULT_OF_THE_NODE = ['DeadlineExceeded', 'Terminated', 'Shutdown', 'NodeShutdown', 'NodeLost'];

export function placeholderOf({ metadata, spec, status = {} }: Pod, pinnedTo?: string, shape?: Shape): Placeholder {
  const scheduled = status.conditions?.find(({ type }) => type === 'PodScheduled');
  const node = spec?.nodeName && sharedText(spec.nodeName);
  const gates = spec?.schedulingGates?.map(({ name }) => name) ?? [];
  const message = gates.length > 0 ? `held by the scheduling gate ${gates.join(', ')}` : (scheduled?.message ?? '');
  const isUnscheduled = !node && (gates.length > 0 || scheduled?.status === 'False');
  const { phase, reason } = status;
  const isRejected = phase === 'Failed' && reason !== undefined && !NO_FAULT_OF_THE_NODE.includes(reason);
  return {
    name: metadata.name,
    uid: metadata.uid,
    resourceVersion: metadata.resourceVersion,
    createdAt: Date.parse(metadata.creationTimestamp),
    shape: shape ?? shapeOf(spec, metadata.labels, pinnedTo !== undefined),
    pinnedTo,
    node,
    boundAt: node ? Date.parse(String(scheduled?.lastTransitionTime ?? metadata.creationTimestamp)) : undefined,
    isAccepted: status.startTime !== undefined || phase === 'Running',
    isPreempted: status.conditions?.some((each) => each.reason === 'PreemptionByScheduler') === true,
    ended: phase === 'Failed' || phase === 'Succeeded',
    rejection: isRejected ? cut([reason, status.message].filter(Boolean).join(': '), 200) : undefined,
    deleting: metadata.deletionTimestamp !== undefined,
    unscheduled: isUnscheduled ? { gated: gates.length > 0, message: sharedText(message) } : undefined,
  };
}

/** The scheduler has found room for it on no node. */
export const isRefused = ({ unscheduled, pinnedTo }: Placeholder): boolean => unscheduled?.gated === false && !pinnedTo;

export const isLive = ({ ended, deleting, isPreempted }: Placeholder): boolean => !ended && !deleting && !isPreempted;
