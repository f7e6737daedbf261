/** The verdicts on a job that must give up its reservation to reach a step, and where its next reservation starts. */
import { pauseAfter } from './backoff.ts';
import { serves, steeringTo } from './flavors.ts';
import type { Position, Scope } from './scope.ts';
import { pinnedStep, type Landing } from './skips.ts';
import { endsReservation, isPauseOver, transferOf } from './steering.ts';
import { SKIPPED, howItEnded, nameOf, namesAt } from './steps.ts';
import { cut } from './text.ts';
import { amended, at, unchanged, type Verdict } from './verdict.ts';
import type { Transfer } from './view.ts';

/** For how long a job waits for the next flavor alone, after a step with no `coolDown`. */
const DEFAULT_PAUSE_MS = 300_000;
/** A plan's cool-down starts a moment after the job has left the step, and the job must not come back before its end. */
const COOL_DOWN_MARGIN_MS = 2_000;
/** In seconds. Kueue may reserve from a copy of the Workload that is older than the steering. */
const AFTER_REPEAT = { first: 1, longest: 60 };

/** The first step from there on that serves the reservation. With `byName`, a later one must name its flavor. */
function servingFrom({ view, settings }: Scope, from: Position, byName = false): Position | undefined {
  const passed = settings.steps
    .slice(from.step - 1)
    .findIndex((step, index) => serves(view, step) && (index === 0 || !byName || step.flavor !== undefined));
  if (passed <= 0) return passed === 0 ? at(from) : undefined;
  return { step: from.step + passed, previous: { reason: SKIPPED, message: 'Kueue reserved another flavor' } };
}

/** Where a reservation starts. A step that does not serve it calls for a transfer. */
export function firstPosition(scope: Scope): Position {
  const { view, check, settings, now } = scope;
  const start = { step: pinnedStep(scope) ?? 1 };
  const transfer = transferOf(view.workload, check.name);
  if (!transfer || transfer.step > settings.steps.length) return servingFrom(scope, start) ?? start;
  const onward = servingFrom(scope, transfer, true);
  return onward ?? (isPauseOver(transfer, now) ? (servingFrom(scope, start) ?? start) : at(transfer));
}

function describe({ settings }: Scope, { step: number, previous }: Position, loss?: string): string {
  const step = settings.steps[number - 1];
  const flavor = step?.flavor === undefined ? '' : ` on flavor "${step.flavor}"`;
  const cause = previous
    ? `step ${number - 1} ${howItEnded(previous)} (${previous.message})`
    : 'Kueue reserved a flavor that no step serves';
  return cut(
    `Moving to step ${number} of ${settings.steps.length} (${step && nameOf(step)})${flavor}: ${loss ?? cause}`,
    1_024,
  );
}

/** `from` is where the plan stood before any skips, and `loss` says which nodes a running job has lost. */
export function transferTo(scope: Scope, from: Position, landing: Landing, loss?: string): Verdict {
  const { view, check, settings, admitted, now } = scope;
  const { evictions, assignment } = view.workload;
  const known = transferOf(view.workload, check.name);
  const repeated = known?.step === landing.step && !admitted && !isPauseOver(known, now) ? known : undefined;
  const left = settings.steps.slice(0, landing.step - 1).findLastIndex((step) => serves(view, step));
  const coolDown = settings.steps[left]?.coolDown;
  const wasCooling = left + 1 >= from.step && (landing.until ?? Infinity) < Infinity;
  const transfer: Transfer = {
    evictions,
    assignment,
    // A job that has run has its whole budget again.
    attempt: admitted ? 1 : check.retryCount + 1,
    ...at(landing),
    ...namesAt(settings, landing.step),
    message: repeated?.message ?? describe(scope, landing, loss),
    afterLoss: loss !== undefined || undefined,
    steering: steeringTo(view, settings.steps.slice(landing.step - 1)),
    pauseMs: coolDown ? coolDown.milliseconds + COOL_DOWN_MARGIN_MS : DEFAULT_PAUSE_MS,
    until: repeated?.until ?? (wasCooling ? landing.until : undefined),
    repeats: repeated ? repeated.repeats + 1 : 0,
  };
  return amended(unchanged(scope), { transfer, ...at(landing) });
}

/** Undefined unless a transfer away from this reservation is recorded. It then stands, even if the machines come. */
export function recordedTransfer(scope: Scope): Verdict | undefined {
  const { view, check } = scope;
  const transfer = transferOf(view.workload, check.name);
  if (!transfer || !endsReservation(transfer, view.workload) || check.state === 'Rejected') return undefined;
  const { message, repeats } = transfer;
  const requeueAfterSeconds = repeats > 0 ? pauseAfter(repeats, AFTER_REPEAT) : 0;
  return amended(unchanged(scope), { state: 'Retry', message, requeueAfterSeconds, transfer, ...at(transfer) });
}
