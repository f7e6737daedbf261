/** Which steps of a plan a Workload passes over, and why. */
import { colocationsOf, domainShortage, listedValues } from './colocations.ts';
import { contradictionOf } from './contradictions.ts';
import { coolDownOf, coolingMessage, isTriedByAnother, wouldRepeat } from './cool-downs.ts';
import { flavorMisfitOf, viewOn } from './flavors.ts';
import { neededPodSets } from './orders.ts';
import { entryOf, progressOf } from './progress.ts';
import { hasFreeNodes } from './rooms.ts';
import { recordOf, type Position, type Scope } from './scope.ts';
import { isPauseOver, transferOf } from './steering.ts';
import { BY_SKIP_TO, SKIPPED, type Failure } from './steps.ts';
import { cut, domainName } from './text.ts';
import { hasTurn } from './verdict.ts';
import type { Answer, CoolDown, Step, View } from './view.ts';

/** Why the step can never serve this job, if it cannot. */
export function misfitOf(present: View, step: Step): string | undefined {
  const ofFlavor = flavorMisfitOf(present, step);
  if (ofFlavor || !step.shaping) return ofFlavor;
  const view = viewOn(present, step);
  const contradiction = contradictionOf(view, neededPodSets(view, step.config), step.shaping.nodeSelector ?? {});
  return contradiction ? `its nodeSelector ${contradiction}` : domainShortage(view, step);
}

/** A step whose domains are listed cools down while all of them do, and so until the first is over. */
function coolingOf(scope: Scope, step: Step): CoolDown | undefined {
  if (!step.coolDown?.failures.length) return undefined;
  const [first] = colocationsOf(scope.view, step);
  const values = (first && listedValues(scope.view, step, first)) ?? [];
  const coolDowns = values.flatMap((value) => coolDownOf(scope, step, domainName(first?.key ?? '', value)) ?? []);
  const areAllCooling = coolDowns.length === values.length;
  return coolDownOf(scope, step) ?? (areAllCooling ? coolDowns.sort((a, b) => a.until - b.until)[0] : undefined);
}

/** How many nodes the job has lost at a step, if that is too many. With no quota elsewhere, it may come back all the same. */
export function excessLosses(
  { view: { workload }, check, now }: Scope,
  step: Step,
  number: number,
): number | undefined {
  const losses = entryOf(progressOf(workload).runs, check.name)?.losses[number - 1] ?? 0;
  if (losses < (step.maxInterruptions ?? Infinity)) return undefined;
  const transfer = transferOf(workload, check.name);
  return transfer && transfer.step > number && isPauseOver(transfer, now) ? undefined : losses;
}

/** An elastic job's new pods must match those that run, so it stays on the step that served those. */
export function pinnedStep({ view, check, settings }: Scope): number | undefined {
  const step = entryOf(view.growth?.served, check.name)?.step;
  return step !== undefined && step <= settings.steps.length ? step : undefined;
}

export function hasStepAfter(scope: Scope, step: number): boolean {
  const later = scope.settings.steps.slice(step);
  return pinnedStep(scope) === undefined && later.some((each) => !misfitOf(scope.view, each));
}

/** A job that already waits at a step leaves it when another has shown that the wait is in vain. */
export function cooledWhileWaiting(
  scope: Scope,
  { step: number, previous }: Position,
  answer: Answer,
): Failure | undefined {
  const step = scope.settings.steps[number - 1];
  const cooling = step && coolingOf(scope, step);
  if (!cooling || !wouldRepeat(step, answer, cooling) || !hasStepAfter(scope, number)) return undefined;
  const { domain, extendedMs } = recordOf(scope, number) ?? {};
  const mayBeItsOwn = domain && (domain.round > 1 || (cooling.domain === undefined && domain.left.length > 0));
  const isKeptByHand = extendedMs !== undefined || previous?.message === BY_SKIP_TO;
  if (mayBeItsOwn || isKeptByHand) return undefined;
  return { kind: 'skip', reason: SKIPPED, message: coolingMessage(cooling) };
}

export interface Landing extends Position {
  /** When a cool-down that it passed over ends. */
  readonly until?: number;
}

/** The first step to try, from `position` on. It lies past the plan's end when every one is skipped. */
export function afterSkips(scope: Scope, position: Landing): Landing {
  const { view, settings } = scope;
  const step = settings.steps[position.step - 1];
  if (!step) return position;
  const skip = (message: string, until = Infinity): Landing =>
    afterSkips(scope, {
      step: position.step + 1,
      previous: { reason: SKIPPED, message: cut(message, 512) },
      until: Math.min(until, position.until ?? Infinity),
    });
  const misfit = misfitOf(view, step);
  if (misfit) return skip(misfit);
  if (position.previous?.message === BY_SKIP_TO) return position;
  const losses = excessLosses(scope, step, position.step);
  if (losses && hasStepAfter(scope, position.step)) return skip(`the job has lost ${losses} of its nodes there`);
  // A job that has begun on the step's domains goes through them, and its own failures cool them.
  const tried = recordOf(scope, position.step)?.domain;
  const cooling = tried && !isTriedByAnother(scope, step, tried) ? undefined : coolingOf(scope, step);
  if (!cooling || !hasStepAfter(scope, position.step)) return position;
  // A cool-down says only that the pool cannot grow. A job in line looks for free nodes when it has its turn.
  if (hasTurn(scope) && hasFreeNodes(scope, position.step)) return position;
  return skip(coolingMessage(cooling), cooling.until);
}
