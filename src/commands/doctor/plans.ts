/** Settings that the API server accepts, and that probably mean something else than their author did. */
import { z } from 'zod';
import { CANNOT_ORDER, providersOf } from '../../../machines/rules/steps.ts';
import { NO_CAPACITY } from '../../../machines/rules/text.ts';
import type { CheckSettings } from '../../../machines/rules/view.ts';
import { LAST_APPLIED_ANNOTATION } from '../../kube/resources.ts';
import type { ProvisioningPlan } from '../../kueue/objects.ts';
import { provesByPlacing } from '../../providers/registry.ts';
import { readJson } from '../../util/json.ts';
import { some } from '../../util/terminal.ts';
import { orOk, warning, type Finding, type Snapshot } from './findings.ts';
import { checksOf } from './queues.ts';

const REFUSALS = [NO_CAPACITY, 'NotTriggerScaleUp', 'FailedScaleUp', 'FailedScheduling'];
/** A request can end for any reason that its autoscaler gives, and placeholders only for these. */
const REASONS = ['Timeout', 'BadNodes', CANNOT_ORDER, ...REFUSALS];
const SPACE_CURE = 'In YAML, {pool:spot} is a key with no value: write {pool: spot}.';

function emptyPaths(value: unknown, path: string): string[] {
  if (value === null) return [path];
  if (Array.isArray(value)) return value.flatMap((each, index) => emptyPaths(each, `${path}[${index}]`));
  return typeof value === 'object'
    ? Object.entries(value).flatMap(([key, each]) => emptyPaths(each, `${path}.${key}`))
    : [];
}

/** The API server drops a field that has no value. kubectl keeps what was written in an annotation. */
function droppedFields({ metadata, spec }: ProvisioningPlan): [fault: string, cure: string][] {
  const written = readJson(z.object({ spec: z.unknown() }), metadata.annotations?.[LAST_APPLIED_ANNOTATION]);
  const empty = emptyPaths(written?.spec, 'spec');
  if (empty.length > 0)
    return [
      [
        `was applied with no value for ${some(empty)}, which is ignored`,
        `Give a value, or leave the field out. ${SPACE_CURE}`,
      ],
    ];
  return spec.steps.flatMap(({ nodeSelector }, index) =>
    nodeSelector && Object.keys(nodeSelector).length === 0
      ? [[`has an empty nodeSelector in step ${index + 1}, which selects every node`, SPACE_CURE]]
      : [],
  );
}

function idleRules({ steps, onFailure }: CheckSettings): [fault: string, cure: string][] {
  const hasRequests = steps.length === 0 || !steps.flatMap(providersOf).every(provesByPlacing);
  return onFailure.flatMap(({ reason }) => {
    const meant = REASONS.find((known) => known.toLowerCase() === reason.toLowerCase());
    if (meant === reason || (!meant && hasRequests)) return [];
    return [
      [
        `has a rule for the reason ${reason}, which no step of it ends with`,
        `Write ${meant ?? `one of ${REASONS.join(', ')}`}.`,
      ],
    ];
  });
}

/** A later step on another flavor is still reached, by jobs that Kueue puts there. */
function endlessSteps({ steps, onFailure }: CheckSettings): [fault: string, cure: string][] {
  if (onFailure.some(({ reason }) => REFUSALS.includes(reason))) return [];
  return steps.slice(0, -1).flatMap((step, index) => {
    if (step.timeout || step.flavor !== undefined || !providersOf(step).every(provesByPlacing)) return [];
    const fault = `has no timeout on step ${index + 1}, so a job that finds no machines there never goes on`;
    return [[fault, `Give the step a timeout, or add a rule for ${NO_CAPACITY}.`]];
  });
}

function uncoveredResources({ store, queues }: Snapshot): Finding[] {
  return [...store.catalog.checks].flatMap(([name, { steps, isMarker }]) => {
    const own = queues.filter((queue) => checksOf(queue).includes(name));
    const covered = own.flatMap(({ spec }) => spec?.resourceGroups ?? []).flatMap((group) => group.coveredResources);
    const managed = new Set(steps.flatMap(({ config }) => config.managedResources));
    const strays = [...managed].filter((resource) => !covered.includes(resource));
    if (isMarker || own.length === 0 || strays.length === 0) return [];
    const message = `AdmissionCheck ${name} manages ${some(strays)}, which no queue that lists it covers. A job that needs no managed resource is Ready with nothing ordered.`;
    return warning('plans', message, `Correct managedResources. Its queues cover ${some([...new Set(covered)])}.`);
  });
}

export function examinePlans(snapshot: Snapshot): Finding[] {
  const { store } = snapshot;
  const faults = [...store.objects.plans].flatMap(([name, plan]) => {
    const settings = store.settingsOfPlan(plan);
    return [...droppedFields(plan), ...idleRules(settings), ...endlessSteps(settings)].map(([fault, cure]) =>
      warning('plans', `ProvisioningPlan ${name} ${fault}.`, cure),
    );
  });
  const all = [...faults, ...uncoveredResources(snapshot)];
  return store.objects.plans.size > 0 ? orOk('plans', all, 'No plan has a setting that looks mistyped.') : all;
}
