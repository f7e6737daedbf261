/** Reading a request's answer, and what a check's settings make of it. */
import { timestamp } from './text.ts';
import type { CheckSettings, Ending, FailureRule, RequestView, RetryStrategy, Stamp } from './view.ts';

export const DEFAULT_RETRY_STRATEGY: RetryStrategy = {
  backoffLimitCount: 3,
  backoffBaseSeconds: 60,
  backoffMaxSeconds: 1800,
};

export type Failure = 'failure' | 'booking expired' | 'timeout';

export interface Answer extends Ending {
  readonly kind: Failure | 'revoked' | 'provisioned' | 'waiting';
}

export function deadlineOf(request: RequestView, settings: CheckSettings): number | undefined {
  const timeout = settings.steps[request.stamp.step - 1]?.timeout;
  return timeout && request.createdAt + timeout.milliseconds;
}

/** Conditions accumulate, so the order decides. */
export function answerOf(request: RequestView, settings: CheckSettings, admitted: boolean, now: number): Answer {
  const { Failed, CapacityRevoked, BookingExpired, Provisioned, Accepted } = request.conditions;
  if (Failed?.status) return { kind: 'failure', reason: Failed.reason, message: Failed.message };
  if (CapacityRevoked?.status) return { kind: 'revoked', reason: 'CapacityRevoked', message: CapacityRevoked.message };
  if (BookingExpired?.status && !admitted) {
    return { kind: 'booking expired', reason: 'BookingExpired', message: BookingExpired.message };
  }
  if (Provisioned?.status) return { kind: 'provisioned', reason: 'Provisioned', message: Provisioned.message };
  if (now >= (deadlineOf(request, settings) ?? Infinity)) {
    const limit = settings.steps[request.stamp.step - 1]?.timeout?.text;
    return { kind: 'timeout', reason: 'Timeout', message: `no capacity within ${limit}` };
  }
  return { kind: 'waiting', reason: '', message: (Accepted?.status && Provisioned?.message) || '' };
}

export function actionFor(answer: Answer, settings: CheckSettings): FailureRule['action'] {
  if (answer.kind === 'revoked') return 'Reject';
  if (answer.kind === 'booking expired') return 'NextStep';
  return settings.onFailure.find((rule) => rule.reason === answer.reason)?.action ?? 'NextStep';
}

export function retryStrategyOf(settings: CheckSettings, step: number): RetryStrategy {
  return (settings.steps[step - 1] ?? settings.steps.at(-1))?.config.retryStrategy ?? DEFAULT_RETRY_STRATEGY;
}

export function backoffSeconds(strategy: RetryStrategy, attempt: number): number {
  // 2^31 already passes any int32 maximum, and a larger power would end in 0 × Infinity.
  const delay = strategy.backoffBaseSeconds * 2 ** Math.min(attempt - 1, 31);
  return Math.max(0, Math.min(delay, strategy.backoffMaxSeconds));
}

/** Which step of a plan this is, when it ends and why the last one did, before `message`. */
export function withStep(settings: CheckSettings, stamp: Stamp, message: string, deadline?: number): string {
  const step = settings.steps[stamp.step - 1];
  if (settings.plan === undefined || !step) return message;
  const parts = [`Step ${stamp.step} of ${settings.steps.length} (${step.config.name})`];
  if (deadline !== undefined) parts.push(`until ${timestamp(deadline)}`);
  if (stamp.previous) {
    parts.push(`after step ${stamp.step - 1} ended with ${stamp.previous.reason} (${stamp.previous.message})`);
  }
  return parts.join(', ') + (message && `: ${message}`);
}
