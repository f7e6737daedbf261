/** A step of a plan: its name, its rules for a failure, and how it is put into words. */
import { domainsText, timestamp } from './text.ts';
import type { CheckSettings, Ending, FailureRule, RetryStrategy, Stamp, Step, StepNames, Terms } from './view.ts';

export const DEFAULT_RETRY_STRATEGY: RetryStrategy = {
  backoffLimitCount: 3,
  backoffBaseSeconds: 60,
  backoffMaxSeconds: 1800,
};

/** The reason of a step that was never tried, and of one that someone on call ended. */
export const SKIPPED = 'Skipped';
export const SKIPPED_BY_HAND = 'SkippedByHand';
/** The job needs something that the step does not allow, or that no order can carry. */
export const CANNOT_ORDER = 'CannotOrder';
export const ROOM_ELSEWHERE = 'RoomElsewhere';
export const NODE_LOST = 'NodeLost';
/** The message of a step that was skipped for a chosen one, which no cool-down then keeps the job from. */
export const BY_SKIP_TO = 'by `usher skip --to`';

/** How a step ended without machines. Its `kind` follows "Retrying after" on the check. */
export interface Failure extends Ending {
  readonly kind: 'failure' | 'booking expired' | 'timeout' | 'skip' | 'revoked';
  readonly since?: number;
  /** Further reasons that a rule may match. */
  readonly causes?: readonly Ending[];
}

/** For a step that names none. */
export const DEFAULT_PROVIDER = 'ProvisioningRequest';
const DEFAULT_PROVIDERS = [DEFAULT_PROVIDER];

export function providersOf(step: Step): readonly string[] {
  return step.providers ?? DEFAULT_PROVIDERS;
}

/** Its orders are placeholders alone, which take free nodes before they ask for new ones. A request always buys. */
export function onlyPlaces({ readyWhen, providers }: Step): boolean {
  return readyWhen === 'Placed' && providers?.length === 1;
}

export function nameOf(step: Step): string {
  return step.name ?? step.config.name;
}

export function namesAt({ steps }: CheckSettings, number: number): StepNames {
  const step = steps[number - 1];
  return {
    name: step && nameOf(step),
    earlier: step && number > 1 ? steps.slice(0, number - 1).map(nameOf) : undefined,
  };
}

export function actsOnLoss({ recoverWithin, maxInterruptions }: Step): boolean {
  return recoverWithin !== undefined || maxInterruptions !== undefined;
}

/** The step as it was when an order was made, for while its settings are missing. */
export function stepFromTerms({ name = '', providers, className, parameters, shaping, ...terms }: Terms): Step {
  const { detailLabels: nodeSelector = {}, retryStrategy = DEFAULT_RETRY_STRATEGY } = terms;
  return {
    providers,
    shaping,
    config: { name, className, parameters, managedResources: [], nodeSelector, retryStrategy },
  };
}

export function ruleFor(endings: readonly Ending[], settings: CheckSettings): FailureRule | undefined {
  return settings.onFailure.find((rule) => endings.some(({ reason }) => reason === rule.reason));
}

export function actionFor(failure: Failure, settings: CheckSettings): FailureRule['action'] {
  if (failure.kind === 'revoked') return 'Reject';
  if (failure.kind === 'booking expired' || failure.kind === 'skip') return 'NextStep';
  return ruleFor([failure, ...(failure.causes ?? [])], settings)?.action ?? 'NextStep';
}

export function retryStrategyOf(settings: CheckSettings, step: number): RetryStrategy {
  return (settings.steps[step - 1] ?? settings.steps.at(-1))?.config.retryStrategy ?? DEFAULT_RETRY_STRATEGY;
}

/** Follows "step N": `was skipped`, or `ended with Timeout`. */
export function howItEnded({ reason }: Ending): string {
  return reason === SKIPPED || reason === SKIPPED_BY_HAND ? 'was skipped' : `ended with ${reason}`;
}

/** Which step of a plan this is, when it ends and why the last one did, before `message`. */
export function withStep(
  settings: CheckSettings,
  { step: number, previous, terms }: Pick<Stamp, 'step' | 'previous' | 'terms'>,
  message: string,
  deadline?: number,
): string {
  const step = settings.steps[number - 1];
  if (settings.plan === undefined || !step) return message;
  const domains = domainsText(terms?.domains);
  const name = step.inPlaceOf ? `free nodes of ${nameOf(step)}` : nameOf(step);
  const parts = [`Step ${number} of ${settings.steps.length} (${name})${domains ? ` in ${domains}` : ''}`];
  if (deadline !== undefined) parts.push(`until ${timestamp(deadline)}`);
  if (previous) parts.push(`after step ${number - 1} ${howItEnded(previous)} (${previous.message})`);
  return parts.join(', ') + (message && `: ${message}`);
}
