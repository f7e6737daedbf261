/** What one check of ours should say, and which objects it needs. */
import { entryOf } from './progress.ts';
import { asRequest } from './request-view.ts';
import { isCurrent, isSinceLastEviction, type Position, type Scope } from './scope.ts';
import type { Failure } from './steps.ts';
import { NOT_ACTIVE, NOT_NEEDED, cut } from './text.ts';
import type { CheckState, CheckView, Ending, ObjectView, OrderView, RequestView, StepRecord } from './view.ts';
import type { CreateWrite, Outcome, PodSetUpdate, RepairWrite } from './writes.ts';

/** The states of the chart that a single check can call for, each with the short name that `Verdict.phase` gives. */
const PHASES = {
  'provisioning.blocked': 'blocked',
  'provisioning.inLine': 'requesting',
  'provisioning.requesting': 'requesting',
  'provisioning.waiting': 'waiting',
  'provisioning.fallingBack': 'fallingBack',
  'ready.provisioned': 'ready',
  'retry.requested': 'retry',
  'eviction.rejecting': 'rejected',
} as const;

export type Stage = keyof typeof PHASES;
export type Phase = (typeof PHASES)[Stage];

export interface Verdict {
  readonly check: CheckView;
  /** The state of the chart that this check calls for. */
  readonly stage?: Stage;
  /** Derived from `stage`. */
  readonly phase: Phase;
  /** What the check should say. */
  readonly state: CheckState;
  readonly message: string;
  readonly podSetUpdates?: readonly PodSetUpdate[];
  readonly requeueAfterSeconds?: number;
  /** The check's other objects are swept. */
  readonly keep: readonly ObjectView[];
  readonly step: number;
  /** Why the step before it ended. */
  readonly previous?: Ending;
  /** The step's first order, and the one whose answer counts now. They differ under `readyWhen: Placed`. */
  readonly order?: OrderView;
  readonly awaited?: OrderView;
  /** Derived from `order`. */
  readonly request?: RequestView;
  /** What ended the step, when that has just happened. */
  readonly failure?: Failure;
  readonly create?: CreateWrite;
  readonly repair?: RepairWrite;
  /** The order is due to be cancelled, for the next step's or for lack of a turn, unless it has changed meanwhile. */
  readonly superseded?: boolean;
  readonly outcome?: Outcome;
  /** When the step times out. */
  readonly deadline?: number;
  /** Another moment at which the same view gives another verdict. */
  readonly lapsesAt?: number;
  /** Its last try to place an order was refused, and the check has the cause. */
  readonly refused?: boolean;
  /** It has an open order, or would place one. */
  readonly needsTurn?: boolean;
  /** What the Workload's record of this step should be, if it is not that yet. */
  readonly record?: StepRecord;
}

type Details = Partial<Omit<Verdict, 'check' | 'stage' | 'phase' | 'request'>>;

/** Every verdict is made here, with one shape, which keeps 100,000 of them small. */
export function verdict(scope: Pick<Scope, 'check'>, stage: Stage, details: Details): Verdict {
  const { state = 'Pending', message = '', keep = [], step = 1, order, awaited = order } = details;
  return {
    check: scope.check,
    stage,
    phase: PHASES[stage],
    state,
    message: cut(message),
    podSetUpdates: details.podSetUpdates,
    requeueAfterSeconds: details.requeueAfterSeconds,
    keep,
    step,
    previous: details.previous,
    order,
    awaited,
    request: asRequest(order),
    failure: details.failure,
    create: details.create,
    repair: details.repair,
    superseded: details.superseded,
    outcome: details.outcome,
    deadline: details.deadline,
    lapsesAt: details.lapsesAt,
    refused: details.refused,
    needsTurn: details.needsTurn,
    record: details.record,
  };
}

export function amended(base: Verdict, details: Details): Verdict {
  return verdict(base, base.stage ?? 'provisioning.blocked', { ...base, ...details });
}

export function at({ step, previous }: Position): Position {
  return { step, previous };
}

/** The check stays as it is, with all its objects. */
export function unchanged(scope: Scope, stage: Stage, order?: OrderView): Verdict {
  const { check, view, orders, templates } = scope;
  const keep = [...orders, ...templates].filter((object) => isSinceLastEviction(object, view.workload));
  return verdict(scope, stage, {
    state: check.state,
    message: check.message,
    keep,
    order,
    ...(order && at(order.stamp)),
  });
}

/** While its settings are missing a job keeps its progress, and its turn, which no other job could use either. */
export function inactive(scope: Scope, position: Position): Verdict {
  const keep = [...scope.templates, ...scope.orders].filter((object) => isCurrent(scope, object));
  const needsTurn = scope.view.turns?.includes(scope.check.name);
  return verdict(scope, 'provisioning.blocked', { ...position, message: NOT_ACTIVE, keep, needsTurn });
}

/** Kueue keeps an elastic job's new pods gated unless they get the same updates as those that run. */
export function updatesOfEarlierSlice({ view, check }: Scope): readonly PodSetUpdate[] | undefined {
  const updates = entryOf(view.growth?.served, check.name)?.podSetUpdates;
  return updates?.length ? updates : undefined;
}

export function notNeeded(scope: Scope): Verdict {
  const podSetUpdates = updatesOfEarlierSlice(scope);
  const claiming = scope.view.workload.podSets.find(({ count, needs }) => count > 0 && needs?.claimsDevices);
  const message =
    claiming && !scope.admitted && !scope.view.growth
      ? `${NOT_NEEDED}, but pod set "${claiming.name}" claims devices, and no machine is ordered for them; to order some, set allow.deviceClasses on the step, or list their resource in managedResources`
      : NOT_NEEDED;
  return verdict(scope, 'ready.provisioned', { state: 'Ready', message, podSetUpdates });
}

export function hasTurn({ view, check, settings }: Scope): boolean {
  return settings.maxInFlight === undefined || view.turns?.includes(check.name) === true;
}
