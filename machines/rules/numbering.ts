/** A job knows its step by name, so an edit of the steps before it does not move the job. */
import { entryOf, progressOf } from './progress.ts';
import { isSinceLastEviction } from './scope.ts';
import { nameOf } from './steps.ts';
import type { CheckSettings, Step, StepNames, View } from './view.ts';

/** A tenant can write any number into a mark. */
const MOST_STEPS = 64;

/** What a stamp or a record says of a step: its number then, and the names of the steps up to it. */
type Mark = StepNames & { readonly step: number };

function furthestMark({ workload, templates, orders }: View, check: string): Mark | undefined {
  const { steps, transfers } = progressOf(workload);
  const record = entryOf(steps, check);
  let mark: Mark | undefined = record?.evictions === workload.evictions ? record : undefined;
  for (const object of [...templates, ...orders]) {
    const { check: own, step, terms } = object.stamp;
    if (own === check && isSinceLastEviction(object, workload) && step >= (mark?.step ?? 0))
      mark = { step, name: terms?.name, earlier: terms?.earlier };
  }
  return mark ?? entryOf(transfers, check);
}

/** Undefined if the marked step is where it was, or its name no longer tells it from the others. */
function stepsAround({ step: number, name, earlier = [] }: Mark, steps: readonly Step[]): Step[] | undefined {
  const named = steps.filter((step) => nameOf(step) === name);
  const [step] = named;
  if (!step || named.length > 1 || steps[number - 1] === step) return undefined;
  // The job does not go back to a step that it has passed, so one that is gone needs only its name.
  const passed = Array.from({ length: number - 1 }, (_, index) => {
    const known = earlier[index] ?? `step-${index + 1}`;
    return steps.find((each) => nameOf(each) === known) ?? { ...step, name: known };
  });
  return [...passed, ...steps.slice(steps.indexOf(step))];
}

/** The view with each plan numbered as it was when this attempt reached its step. The next attempt has the new plan. */
export function asNumbered<V extends View>(view: V): V {
  let checks: Map<string, CheckSettings> | undefined;
  for (const { name } of view.workload.checks) {
    const settings = view.catalog.checks.get(name);
    const mark = settings?.plan === undefined ? undefined : furthestMark(view, name);
    const steps = settings && mark && mark.step <= MOST_STEPS && stepsAround(mark, settings.steps);
    if (steps) checks = new Map(checks ?? view.catalog.checks).set(name, { ...settings, steps });
  }
  return checks ? { ...view, catalog: { ...view.catalog, checks } } : view;
}
