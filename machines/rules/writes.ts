/** What an actor can want done. Writes hold no reading of the clock, so equal views give equal writes. */
import type { CheckState, ConfigView, Demand, FlavorView, PodSetUpdate, Progress, Stamp, Strings } from './view.ts';
import type { Steering } from './view.ts';

/** A field that is left out stays as it is. */
export interface CheckUpdate {
  readonly name: string;
  readonly state: CheckState;
  readonly message: string;
  /** The `lastTransitionTime` to keep; absent when the state changes. */
  readonly since?: number;
  readonly podSetUpdates?: readonly PodSetUpdate[];
  readonly retryCount?: number;
  readonly requeueAfterSeconds?: number;
}

export interface StatusChange {
  readonly checks?: readonly CheckUpdate[];
  /** A condition that turns True. */
  readonly condition?: { readonly type: string; readonly reason: string; readonly message: string };
  /** The entry of the statistics to raise. Its presence also ends what an eviction ends. */
  readonly eviction?: { readonly reason: string; readonly underlyingCause: string };
  /** `requeueAt` becomes the latest of these and its present value; null removes it. */
  readonly requeue?: { readonly at?: number; readonly afterSeconds?: number } | null;
  /** Comes alone, since it is stored in an annotation. */
  readonly progress?: Progress;
  /** With `progress`, the command that it replies to is removed, and the Workload perhaps reactivated. */
  readonly command?: { readonly reactivates: boolean };
}

export interface EventNote {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** What an order has shown about a step that cools down. */
export interface Lesson {
  readonly plan: string;
  readonly step: number;
  readonly pool: string;
  readonly domain?: string;
  readonly demand: readonly Demand[];
  readonly result: 'failed' | 'served' | 'trying';
  readonly reason: string;
  /** How long others keep away. */
  readonly milliseconds: number;
}

/** How an order ended. */
export interface Outcome {
  readonly result: 'Ready' | 'Retry' | 'Rejected' | 'NextStep' | 'NextDomain';
  readonly reason: string;
  readonly className: string;
  readonly step: number;
  readonly requestedAt: number;
  readonly provider?: string;
  readonly stepName?: string;
  /** The step's nodeSelector, as `label=value`. */
  readonly pool?: string;
  readonly domain?: string;
  readonly arrivedAt?: number;
  readonly lesson?: Lesson;
}

interface Keyed {
  /** Names the write's effect: while it is still wanted, the view does not show that effect. */
  readonly key: string;
}

export interface StatusWrite extends Keyed {
  readonly kind: 'status';
  readonly change: StatusChange;
  readonly events: readonly EventNote[];
  readonly outcomes: readonly Outcome[];
  /** It rests on an order being unchanged, which the Workload's resourceVersion cannot prove. */
  readonly confirm: boolean;
  readonly urgent: boolean;
}

/** `spec.active=false`. */
export interface DeactivateWrite extends Keyed {
  readonly kind: 'deactivate';
}

/** Removes `requeueState`, every `retryCount` and the `DeactivationTarget`, whoever owns them. */
export interface ClearWrite extends Keyed {
  readonly kind: 'clear';
}

/** Replaces what usher has added to the Workload's pod sets. With no `steering`, they are as the job made them. */
export interface SteerWrite extends Keyed {
  readonly kind: 'steer';
  readonly steering?: Steering;
}

export interface CreateWrite extends Keyed {
  readonly kind: 'create';
  readonly stamp: Stamp;
  readonly config: ConfigView;
  readonly parameters: Strings;
  readonly flavors: readonly FlavorView[];
  /** The next step's templates record a plan's progress before the old order is cancelled. */
  readonly templatesOnly: boolean;
  readonly provider?: string;
  /** The uid of the order that this mends. Absent for a new order. */
  readonly mends?: string;
  /** What it mends was lost in the normal course, and not through a loop. */
  readonly isBlameless?: boolean;
  /** From the order before it in the same step. */
  readonly annotations?: Strings;
  /** The step has cooled down, and only one job may try it again. */
  readonly trial?: Lesson;
}

/** Work on an order that asks for no machine, such as deleting a placeholder that has failed. */
export interface RepairWrite extends Keyed {
  readonly kind: 'repair';
  readonly provider: string;
  /** The order's. */
  readonly uid: string;
}

export interface DeleteWrite extends Keyed {
  readonly kind: 'delete';
  /** `request` is an order of any provider. */
  readonly resource: 'request' | 'template';
  readonly provider?: string;
  readonly name: string;
  readonly uid: string;
  /** Set when capacity that arrives first must win. */
  readonly resourceVersion?: string;
  readonly outcome?: Outcome;
  readonly lesson?: Lesson;
}

export type Write = StatusWrite | DeactivateWrite | ClearWrite | SteerWrite | CreateWrite | RepairWrite | DeleteWrite;
