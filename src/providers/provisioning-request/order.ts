/** A ProvisioningRequest as an order. It does no I/O, since machines/compat.ts reads earlier releases' views with it. */
import { NO_CAPACITY } from '../../../machines/rules/text.ts';
import type { Answer, Condition, Ending, ObjectView, OrderView, Strings } from '../../../machines/rules/view.ts';

export const PROVISIONING_REQUEST = 'ProvisioningRequest';
export const CONSUME_ANNOTATION = 'autoscaling.x-k8s.io/consume-provisioning-request';
export const CLASS_ANNOTATION = 'autoscaling.x-k8s.io/provisioning-class-name';

/** Conditions accumulate, so the first of these that is there is the last word. */
export const REQUEST_CONDITIONS = ['Failed', 'CapacityRevoked', 'BookingExpired', 'Provisioned', 'Accepted'] as const;
export type RequestCondition = (typeof REQUEST_CONDITIONS)[number];

export interface RequestView extends ObjectView {
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly className: string;
  readonly parameters: Strings;
  readonly templates: readonly string[];
  readonly conditions: Readonly<Partial<Record<RequestCondition, Condition>>>;
  readonly details: Strings;
}

/** The reasons with which cluster-autoscaler and GKE say that they have no machines to give. */
const SHORTAGES = ['CapacityIsNotFound', 'ResourcePoolExhausted'];
const UNANSWERED: Answer = { kind: 'waiting', reason: '', message: '' };
const PROVIDERS = [PROVISIONING_REQUEST];
const NO_ANNOTATIONS: Strings = {};

function lastWordOf(conditions: RequestView['conditions']): Answer['condition'] {
  for (const type of REQUEST_CONDITIONS) {
    const condition = conditions[type];
    // Provisioned=False says why there is no capacity yet, and Accepted=False why there will be none.
    if (!condition || !(condition.status || type === 'Provisioned' || type === 'Accepted')) continue;
    return {
      type,
      status: condition.status,
      reason: condition.reason,
      message: condition.message,
      since: condition.since,
    };
  }
  return undefined;
}

function answerOf(conditions: RequestView['conditions']): Answer {
  const { Failed, CapacityRevoked, BookingExpired, Provisioned, Accepted } = conditions;
  const condition = lastWordOf(conditions);
  if (!condition) return UNANSWERED;
  const { message, since } = condition;
  const shortage = [Failed, Provisioned].find((each) => each && SHORTAGES.includes(each.reason));
  // `concat` leaves no spare capacity, which counts when 100,000 orders each hold a list.
  const causes = [Provisioned, Accepted]
    .flatMap((each): Ending | [] => (each?.status === false ? each : []))
    .concat(shortage ? [{ reason: NO_CAPACITY, message: shortage.message }] : []);
  if (Failed?.status) return { kind: 'failed', reason: Failed.reason, message, since, causes, condition };
  if (CapacityRevoked?.status) return { kind: 'revoked', reason: 'CapacityRevoked', message, since, condition };
  const expired = BookingExpired?.status ? { reason: 'BookingExpired', message, since } : undefined;
  if (Provisioned?.status)
    return { kind: 'arrived', reason: 'Provisioned', message: Provisioned.message, expired, condition };
  const progress = Accepted?.status ? Provisioned?.message : Accepted && (Accepted.message || Accepted.reason);
  return { kind: 'waiting', reason: '', message: progress ?? '', causes, expired, condition };
}

export function requestAsOrder(request: RequestView, counts?: readonly number[]): OrderView {
  const { name, stamp, className, parameters, conditions } = request;
  const arrivedAt = conditions.Provisioned?.status ? conditions.Provisioned.since : undefined;
  // A literal: an object that is spread or extended takes twice the memory.
  return {
    name,
    uid: request.uid,
    deleting: request.deleting,
    stamp,
    resourceVersion: request.resourceVersion,
    createdAt: request.createdAt,
    templates: request.templates,
    counts,
    details: request.details,
    provider: PROVISIONING_REQUEST,
    kind: PROVISIONING_REQUEST,
    terms: stamp.terms ?? { providers: PROVIDERS, className, parameters },
    answer: answerOf(conditions),
    arrivedAt,
    annotations:
      arrivedAt === undefined ? NO_ANNOTATIONS : { [CONSUME_ANNOTATION]: name, [CLASS_ANNOTATION]: className },
  };
}
