/** Judges one check of ours on a Workload that holds quota: what it should say, and which objects it needs. */
import {
  asksForConfig,
  createWrite,
  isOfReservation,
  isSinceLastEviction,
  neededPodSets,
  obstacleTo,
} from './orders.ts';
import { actionFor, answerOf, backoffSeconds, deadlineOf, retryStrategyOf, withStep, type Answer } from './steps.ts';
import { CLASS_ANNOTATION, CONSUME_ANNOTATION, NOT_ACTIVE, NOT_NEEDED, cut, isLabelValue, isRefusal } from './text.ts';
import { isTrue } from './view.ts';
import type { CheckSettings, CheckState, CheckView, Ending, ObjectView, RequestView, View } from './view.ts';
import type { CreateWrite, Outcome, PodSetUpdate } from './writes.ts';

export type Phase = 'blocked' | 'requesting' | 'waiting' | 'fallingBack' | 'ready' | 'retry' | 'rejected';

export interface Verdict {
  readonly check: CheckView;
  readonly phase: Phase;
  /** What the check should say. */
  readonly state: CheckState;
  readonly message: string;
  readonly podSetUpdates?: readonly PodSetUpdate[];
  readonly requeueAfterSeconds?: number;
  /** The check's other objects are swept. */
  readonly keep: readonly ObjectView[];
  readonly step: number;
  readonly request?: RequestView;
  readonly create?: CreateWrite;
  /** The request is due to be deleted for the next step's. */
  readonly superseded?: boolean;
  readonly outcome?: Outcome;
  readonly deadline?: number;
}

/** One check's share of the view. */
interface Case {
  readonly view: View;
  readonly check: CheckView;
  readonly settings: CheckSettings;
  readonly now: number;
  readonly admitted: boolean;
  readonly requests: readonly RequestView[];
  readonly templates: readonly ObjectView[];
}

export function judge(view: View, check: CheckView, settings: CheckSettings, now: number): Verdict {
  const isMine = (object: ObjectView): boolean => object.stamp.check === check.name;
  const requests = view.requests.filter(isMine).sort((a, b) => a.createdAt - b.createdAt || (a.name < b.name ? -1 : 1));
  const templates = view.templates.filter(isMine);
  const c: Case = { view, check, settings, now, admitted: isTrue(view.workload, 'Admitted'), requests, templates };
  if (check.state === 'Pending') return judgePending(c);
  if (check.state === 'Ready') {
    // Kueue's webhook refuses new podSetUpdates on a Ready check, so a wrong one passes through Pending.
    return isLeftOver(c) ? { ...unchanged(c, 'requesting'), state: 'Pending', message: '' } : judgeReady(c);
  }
  const request = requests.find((object) => isSinceLastEviction(object, view.workload));
  return unchanged(c, check.state === 'Retry' ? 'retry' : 'rejected', request);
}

/** Kueue's scheduler sends no resourceVersion, so it can put back a Ready from an earlier reservation. */
function isLeftOver({ view: { workload }, check, requests, admitted }: Case): boolean {
  if (admitted || check.consumes === undefined) return false;
  const named = requests.filter((request) => request.name === check.consumes);
  if (named.some((request) => isOfReservation(request, workload) && request.conditions.Provisioned?.status))
    return false;
  return named.length > 0 || check.since < (workload.conditions.QuotaReserved?.since ?? 0);
}

function unchanged(c: Case, phase: Phase, request?: RequestView): Verdict {
  const { check, view } = c;
  const keep = [...c.requests, ...c.templates].filter((object) => isSinceLastEviction(object, view.workload));
  return { check, phase, state: check.state, message: check.message, keep, request, step: request?.stamp.step ?? 1 };
}

function notNeeded({ check }: Case): Verdict {
  return { check, phase: 'ready', state: 'Ready', message: NOT_NEEDED, keep: [], step: 1 };
}

function pending(c: Case, phase: Phase, message: string, keep: readonly ObjectView[], step: number): Verdict {
  return { check: c.check, phase, state: 'Pending', message: cut(message), keep, step };
}

function withTemplates(c: Case, request: RequestView): ObjectView[] {
  return c.templates.filter((template) => request.templates.includes(template.name)).concat(request);
}

function outcomeOf(request: RequestView, result: Outcome['result'], reason: string): Outcome {
  return { result, reason, className: request.className, step: request.stamp.step, requestedAt: request.createdAt };
}

/** Only the autoscaler's word moves a Ready check: no edit or deletion does. */
function judgeReady(c: Case): Verdict {
  const { check, view } = c;
  if (!check.hasPodSetUpdates && check.message === NOT_NEEDED) return notNeeded(c);
  const request = c.requests.find(
    (object) => isSinceLastEviction(object, view.workload) && object.name === (check.consumes ?? object.name),
  );
  if (!request) return unchanged(c, 'ready');
  const answer = answerOf(request, c.settings, c.admitted, c.now);
  if (answer.kind === 'provisioned' || answer.kind === 'waiting' || answer.kind === 'timeout') {
    return { ...unchanged(c, 'ready', request), keep: withTemplates(c, request) };
  }
  return afterFailure(c, request, answer);
}

function isCurrent(c: Case, object: ObjectView): boolean {
  const { attempt, step } = object.stamp;
  return (
    !object.deleting &&
    isOfReservation(object, c.view.workload) &&
    attempt === c.check.retryCount + 1 &&
    step <= c.settings.steps.length
  );
}

/** The object of the furthest step that this attempt has reached. */
function furthest(c: Case): ObjectView | undefined {
  const current = [...c.templates, ...c.requests].filter((object) => isCurrent(c, object));
  return current.sort((a, b) => b.stamp.step - a.stamp.step)[0];
}

function judgePending(c: Case): Verdict {
  const { settings, view } = c;
  if (c.admitted) {
    // The pods have nodes. If they are this request's, Kueue has put back an older check.
    const used = c.requests.find((request) => isCurrent(c, request) && request.conditions.Provisioned?.status);
    return used ? afterAnswer(c, used) : notNeeded(c);
  }
  if (settings.problem !== undefined) return pending(c, 'blocked', NOT_ACTIVE, [], 1);
  const request = c.requests.find((object) => {
    const config = settings.steps[object.stamp.step - 1]?.config;
    return config && isCurrent(c, object) && asksForConfig(object, view.workload, config);
  });
  if (request) return afterAnswer(c, request);
  const reached = furthest(c)?.stamp;
  return ordering(c, reached?.step ?? 1, reached?.previous);
}

/** Asks for a step's request or, while the `last` step's request is still there, for its templates. */
function ordering(c: Case, step: number, previous: Ending | undefined, last?: RequestView): Verdict {
  const { check, view } = c;
  const config = c.settings.steps[step - 1]?.config;
  const podSets = config ? neededPodSets(view.workload, config) : [];
  if (!config || podSets.length === 0) {
    return check.state === 'Pending' ? notNeeded(c) : { ...unchanged(c, 'fallingBack'), state: 'Pending', message: '' };
  }

  const templates = c.templates.filter((template) => isCurrent(c, template));
  const keep = last ? [last, ...templates] : templates;
  const obstacle = obstacleTo(podSets, view);
  if (obstacle) return pending(c, 'blocked', obstacle, keep, step);
  const lingering = c.requests.find((request) => request.deleting);
  if (lingering) return pending(c, 'blocked', `waiting for ProvisioningRequest "${lingering.name}" to go`, keep, step);

  const message = check.state === 'Pending' ? check.message : '';
  const verdict = pending(
    c,
    isRefusal(message) ? 'blocked' : step > 1 ? 'fallingBack' : 'requesting',
    message,
    keep,
    step,
  );
  // What is stale goes first, so that there are never two requests to pay for.
  const mustSweep = [...c.requests, ...c.templates].some((object) => !object.deleting && !keep.includes(object));
  if (mustSweep || check.state !== 'Pending') return verdict;
  return {
    ...verdict,
    create: createWrite(view, { check, step, config, previous, templatesOnly: last !== undefined }),
  };
}

function afterAnswer(c: Case, request: RequestView): Verdict {
  const answer = answerOf(request, c.settings, c.admitted, c.now);
  if (answer.kind === 'provisioned') return provisioned(c, request, answer);
  if (answer.kind !== 'waiting') return afterFailure(c, request, answer);
  // A worker that woke late may have made an earlier step's request again.
  const reached = furthest(c)?.stamp;
  if (reached?.previous && reached.step > request.stamp.step) return fallingBack(c, request, reached.previous);
  const deadline = deadlineOf(request, c.settings);
  const message = withStep(c.settings, request.stamp, answer.message, deadline);
  return { ...pending(c, 'waiting', message, withTemplates(c, request), request.stamp.step), request, deadline };
}

function provisioned(c: Case, request: RequestView, answer: Answer): Verdict {
  const { step, podSets } = request.stamp;
  const keep = withTemplates(c, request);
  const selector: [string, string][] = [];
  for (const [label, detail] of Object.entries(c.settings.steps[step - 1]?.config.nodeSelector ?? {})) {
    const value = Object.hasOwn(request.details, detail) ? request.details[detail] : undefined;
    if (value === undefined) continue;
    if (!isLabelValue(value)) {
      const problem = `class detail "${detail}" of ProvisioningRequest "${request.name}" is not a valid value for node label "${label}": "${value}"`;
      return { ...pending(c, 'blocked', problem, keep, step), request };
    }
    selector.push([label, value]);
  }
  const annotations = { [CONSUME_ANNOTATION]: request.name, [CLASS_ANNOTATION]: request.className };
  const nodeSelector = selector.length > 0 ? Object.fromEntries(selector) : undefined;
  return {
    check: c.check,
    phase: 'ready',
    state: 'Ready',
    message: cut(withStep(c.settings, request.stamp, answer.message)),
    podSetUpdates: podSets.map((name) => ({ name, annotations, nodeSelector })),
    keep,
    step,
    request,
    outcome: outcomeOf(request, 'Ready', answer.reason),
  };
}

function afterFailure(c: Case, request: RequestView, answer: Answer): Verdict {
  const { step } = request.stamp;
  const action = actionFor(answer, c.settings);
  // Running pods cannot move to another step's machines without an eviction.
  if (action === 'NextStep' && step < c.settings.steps.length && !c.admitted) return fallingBack(c, request, answer);

  const attempt = c.check.retryCount + 1;
  const strategy = retryStrategyOf(c.settings, step);
  const message = withStep(c.settings, request.stamp, answer.message);
  const base = { check: c.check, keep: withTemplates(c, request), step, request };
  if (action === 'Reject' || attempt > strategy.backoffLimitCount) {
    const outcome = outcomeOf(request, 'Rejected', answer.reason);
    return { ...base, phase: 'rejected', state: 'Rejected', message: cut(message), outcome };
  }
  return {
    ...base,
    phase: 'retry',
    state: 'Retry',
    message: cut(`Retrying after ${answer.kind}: ${message}`),
    requeueAfterSeconds: backoffSeconds(strategy, attempt),
    outcome: outcomeOf(request, 'Retry', answer.reason),
  };
}

/** The next step's templates come first. They carry the plan's progress across the moment with no request. */
function fallingBack(c: Case, request: RequestView, { reason, message }: Ending): Verdict {
  const next = request.stamp.step + 1;
  const verdict = { ...ordering(c, next, { reason: cut(reason, 128), message: cut(message, 512) }, request), request };
  if (!verdict.create || (furthest(c)?.stamp.step ?? 0) < next) return verdict;
  return { ...verdict, create: undefined, superseded: true, outcome: outcomeOf(request, 'NextStep', reason) };
}
