/** The facts about one check of ours: how its step stands, what it should say, and which objects it needs. */
import { entryOf } from './progress.ts';
import { isCurrent, isSinceLastEviction, type Position, type Scope } from './scope.ts';
import { SKIPPED, type Failure } from './steps.ts';
import { NOT_ACTIVE, NOT_NEEDED, cut } from './text.ts';
import type { CheckState, CheckView, Ending, ObjectView, OrderView, PodSetUpdate, StepRecord } from './view.ts';
import type { Run, Transfer } from './view.ts';
import type { CreateWrite, EventNote, Outcome, RepairWrite } from './writes.ts';

export interface Verdict {
  readonly check: CheckView;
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
  /** Its step has an order, even if the reader may not see it. */
  readonly ordered?: boolean;
  /** Something keeps usher from going on, and the message says what. */
  readonly obstructed?: boolean;
  /** What obstructs it is that its last try to order was refused. */
  readonly refused?: boolean;
  /** The event to send when its message changes. */
  readonly warning?: EventNote;
  /** Its plan allows no more open orders. */
  readonly lacksTurn?: boolean;
  /** It has an open order, or would place one. */
  readonly needsTurn?: boolean;
  /** What the Workload's record of this step should be, if it is not that yet. */
  readonly record?: StepRecord;
  /** The job must give up this reservation to reach its step. The check says Retry once that is recorded. */
  readonly transfer?: Transfer;
  /** A transfer has led to this step, so this reservation has tried none before it. */
  readonly resumed?: boolean;
  /** What the Workload's record of its nodes should be. */
  readonly run?: Run;
}

type Details = Partial<Omit<Verdict, 'check'>>;

/** Every verdict is made here, with one shape, which keeps 100,000 of them small. */
export function verdict(scope: Pick<Scope, 'check'>, details: Details): Verdict {
  const { state = 'Pending', message = '', keep = [], step = 1, order, awaited = order } = details;
  return {
    check: scope.check,
    state,
    message: cut(message),
    podSetUpdates: details.podSetUpdates,
    requeueAfterSeconds: details.requeueAfterSeconds,
    keep,
    step,
    previous: details.previous,
    order,
    awaited,
    failure: details.failure,
    create: details.create,
    repair: details.repair,
    superseded: details.superseded,
    outcome: details.outcome,
    deadline: details.deadline,
    lapsesAt: details.lapsesAt,
    ordered: details.ordered || order !== undefined,
    obstructed: details.obstructed,
    refused: details.refused,
    warning: details.warning,
    lacksTurn: details.lacksTurn,
    needsTurn: details.needsTurn,
    record: details.record,
    transfer: details.transfer,
    resumed: details.resumed,
    run: details.run,
  };
}

export function amended(base: Verdict, details: Details): Verdict {
  return verdict(base, { ...base, ...details });
}

export function at({ step, previous }: Position): Position {
  return { step, previous };
}

/** The check stays as it is, with all its objects. */
export function unchanged(scope: Scope, order?: OrderView): Verdict {
  const { check, view, orders, templates } = scope;
  const keep = [...orders, ...templates].filter((object) => isSinceLastEviction(object, view.workload));
  return verdict(scope, {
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
  return verdict(scope, { obstructed: true, ...position, message: NOT_ACTIVE, keep, needsTurn });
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
  return verdict(scope, { state: 'Ready', message, podSetUpdates });
}

export function hasTurn({ view, check, settings }: Scope): boolean {
  return settings.maxInFlight === undefined || view.turns?.includes(check.name) === true;
}

const mayGoOn = ({ state, obstructed, lacksTurn, transfer }: Verdict): boolean =>
  state === 'Pending' && !obstructed && !lacksTurn && !transfer;

export function awaitsAnswer(verdict: Verdict): boolean {
  return mayGoOn(verdict) && verdict.ordered === true && !verdict.failure;
}

/** Its order has failed and there is another to try, or it has yet to order after a step that it did try. */
export function movesOn(verdict: Verdict): boolean {
  const { ordered, failure, step, previous, resumed } = verdict;
  return mayGoOn(verdict) && (ordered ? failure !== undefined : step > 1 && !resumed && previous?.reason !== SKIPPED);
}

export function lacksOrder(verdict: Verdict): boolean {
  return mayGoOn(verdict) && !verdict.ordered && !movesOn(verdict);
}
