/** Which steps of a plan a Workload passes over, and why. */
import { failuresLike } from './cool-downs.ts';
import { neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import type { Position, Scope } from './scope.ts';
import { SKIPPED } from './steps.ts';
import { cut, timestamp } from './text.ts';
import type { Step, View } from './view.ts';

function contradictionOf(view: View, step: Step): string | undefined {
  for (const [label, value] of Object.entries(step.shaping?.nodeSelector ?? {})) {
    for (const { name, needs, flavors = [] } of neededPodSets(view, step.config)) {
      const selectors = [
        { of: `pod set "${name}"`, selector: needs?.nodeSelector },
        ...flavors.map((flavor) => ({
          of: `ResourceFlavor "${flavor}"`,
          selector: view.catalog.flavors.get(flavor)?.nodeLabels,
        })),
      ];
      for (const { of, selector } of selectors) {
        const other = entryOf(selector, label) ?? value;
        if (other !== value) return `its nodeSelector ${label}=${value} contradicts ${label}=${other} of ${of}`;
      }
    }
  }
  return undefined;
}

/** An elastic job's new pods must match those that run, so it stays on the step that served those. */
export function pinnedStep({ view, check, settings }: Scope): number | undefined {
  const step = entryOf(view.growth?.served, check.name)?.step;
  return step !== undefined && step <= settings.steps.length ? step : undefined;
}

export function hasStepAfter(scope: Scope, step: number): boolean {
  const later = scope.settings.steps.slice(step);
  return pinnedStep(scope) === undefined && later.some((each) => !contradictionOf(scope.view, each));
}

export interface Landing extends Position {
  /** When a cool-down that it passed over ends. */
  readonly until?: number;
}

/** The first step to try, from `position` on. It lies past the plan's end when every one is skipped. */
export function afterSkips(scope: Scope, position: Landing): Landing {
  const { view, settings, now } = scope;
  const step = settings.steps[position.step - 1];
  if (!step) return position;
  const skip = (message: string, until = Infinity): Landing =>
    afterSkips(scope, {
      step: position.step + 1,
      previous: { reason: SKIPPED, message: cut(message, 512) },
      until: Math.min(until, position.until ?? Infinity),
    });
  const contradiction = contradictionOf(view, step);
  if (contradiction) return skip(contradiction);
  const cooling = failuresLike(view, step).find(({ until }) => until > now);
  if (!cooling || !hasStepAfter(scope, position.step)) return position;
  const cause = cooling.triedBy ? 'while another job tries it again' : `after ${cooling.reason}`;
  return skip(`it is cooling down until ${timestamp(cooling.until)}, ${cause}`, cooling.until);
}
