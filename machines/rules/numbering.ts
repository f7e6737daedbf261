/** The plan as one job has it. The job knows its step by name, so an edit of the steps before it does not move the job. */
import { entryOf, progressOf } from './progress.ts';
import { isSinceLastEviction } from './scope.ts';
import { nameOf } from './steps.ts';
import { isTrue, type CheckSettings, type Step, type StepNames, type View, type WorkloadView } from './view.ts';

/** A tenant can write any number into a mark. */
const MOST_STEPS = 64;

/** What a stamp or a record says of a step: its number then, and the names of the steps up to it. */
type Mark = StepNames & { readonly step: number };

function furthestMark({ workload, templates, orders }: View, check: string): Mark | undefined {
  const { steps, transfers } = progressOf(workload);
  const record = entryOf(steps, check);
  let mark: Mark | undefined = record?.evictions === workload.evictions ? record : undefined;
  // The objects of a step that has taken free nodes may bear the earlier step's name.
  const first = mark && record?.freeNodes ? mark.step + 1 : 0;
  for (const object of [...templates, ...orders]) {
    const { check: own, step, terms } = object.stamp;
    if (own === check && isSinceLastEviction(object, workload) && step >= Math.max(first, mark?.step ?? 0))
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

/** The number of the step whose pool a job uses while it is at `step`. */
export function servingStep(workload: WorkloadView, check: string, step: number): number {
  const record = entryOf(progressOf(workload).steps, check);
  if (!record?.freeNodes || record.freeNodes.failed || record.step !== step) return step;
  // A running job may be resized.
  const isAssigned = record.assignment === workload.assignment || isTrue(workload, 'Admitted');
  return record.evictions === workload.evictions && isAssigned ? Math.min(record.freeNodes.step, step) : step;
}

/** Undefined unless the job takes an earlier step's free nodes. That step then stands in the place of its own. */
function withFreeNodes(workload: WorkloadView, check: string, steps: readonly Step[]): Step[] | undefined {
  const number = entryOf(progressOf(workload).steps, check)?.step ?? 0;
  const listedAs = servingStep(workload, check, number);
  const [step, earlier] = [steps[number - 1], steps[listedAs - 1]];
  if (listedAs === number || !step || !earlier) return undefined;
  const config = { ...earlier.config, retryStrategy: step.config.retryStrategy };
  const inPlaceOf = { step, listedAs };
  return steps.with(number - 1, { ...earlier, config, timeout: step.timeout, coolDown: undefined, inPlaceOf });
}

/** With each step in its own place. */
export function asListed(settings: CheckSettings): CheckSettings {
  return { ...settings, steps: settings.steps.map((step) => step.inPlaceOf?.step ?? step) };
}

/** The view with each plan numbered as it was when this attempt reached its step. The next attempt has the new plan. */
export function asNumbered<V extends View>(view: V): V {
  let checks: Map<string, CheckSettings> | undefined;
  for (const { name } of view.workload.checks) {
    const settings = view.catalog.checks.get(name);
    const mark = settings?.plan === undefined ? undefined : furthestMark(view, name);
    if (!settings || !mark || mark.step > MOST_STEPS) continue;
    const numbered = stepsAround(mark, settings.steps);
    const steps = withFreeNodes(view.workload, name, numbered ?? settings.steps) ?? numbered;
    if (steps) checks = new Map(checks ?? view.catalog.checks).set(name, { ...settings, steps });
  }
  return checks ? { ...view, catalog: { ...view.catalog, checks } } : view;
}
