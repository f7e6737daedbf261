/** The verdict on a step that has an order: what its answer means, and what keeps the order whole. */
import { domainLapsesAt, domainMove } from './domains.ts';
import {
  endStep,
  fallBack,
  interruptionOf,
  isRefused,
  leaveDomain,
  outcomeOf,
  recordedEndOf,
  type OpenStep,
} from './ordering.ts';
import { createWrite, obstacleTo } from './orders.ts';
import { podSetUpdatesFor } from './pod-set-updates.ts';
import { entryOf } from './progress.ts';
import { deadlineOf, furthest, isSameStep, recordOf, type Scope } from './scope.ts';
import { cooledWhileWaiting } from './skips.ts';
import { ruleFor, stepFromTerms, withStep, type Failure } from './steps.ts';
import { NOT_ACTIVE, isLabelValue } from './text.ts';
import { at, verdict, type Verdict } from './verdict.ts';
import type { ObjectView, OrderView, Step } from './view.ts';
import type { CreateWrite, RepairWrite } from './writes.ts';

/** How long past its deadline an order may wait that has all its machines and has yet to arrive. */
const LONGEST_OVERTIME_MS = 60_000;

export interface OrderedStep extends OpenStep {
  /** Its orders so far, in the sequence of its providers. */
  readonly orders: readonly OrderView[];
}

/** `awaited` is absent when every order so far has arrived, and the next provider has yet to place its own. */
export function orderedStep(scope: Scope, order: OrderView): OrderedStep {
  const isOfStep = ({ stamp, deleting }: ObjectView): boolean => !deleting && isSameStep(stamp, order.stamp);
  const orders = [order];
  let awaited: OrderView | undefined = order;
  for (const provider of order.terms.providers.slice(1)) {
    if (awaited?.arrivedAt === undefined) break;
    awaited = scope.orders.find((each) => each.provider === provider && isOfStep(each) && !each.mismatched);
    if (awaited) orders.push(awaited);
  }
  const templates = scope.templates.filter((template) =>
    order.templates.length > 0 ? order.templates.includes(template.name) : isOfStep(template),
  );
  return { order, orders, awaited, objects: (templates as ObjectView[]).concat(orders) };
}

/** What the providers themselves say has gone wrong. */
export function failureOf({ admitted, settings }: Scope, { order, orders }: OrderedStep): Failure | undefined {
  for (const { answer } of orders) {
    const { kind, reason, message, since, causes = [], expired } = answer;
    if (kind === 'revoked') return { kind, reason, message, since };
    if (kind === 'failed') return { kind: 'failure', reason, message, since, causes };
    // Running pods, or a later order, hold the machines without the booking.
    if (expired && !admitted && order.terms.providers.length === 1) return { kind: 'booking expired', ...expired };
    const rule = ruleFor(causes, settings);
    const cause = causes.find((each) => each.reason === rule?.reason);
    if (cause) return { kind: 'failure', reason: cause.reason, message: cause.message, since: answer.condition?.since };
  }
  return undefined;
}

function stepOf({ settings }: Scope, { stamp, terms }: OrderView): Step {
  return settings.steps[stamp.step - 1] ?? stepFromTerms(terms);
}

/** The uid of each edited template, and the name of each missing one. */
function faultyTemplates({ templates }: Scope, order: OrderView): string[] {
  if (!order.counts) return [];
  return order.templates.flatMap((name) => {
    const template = templates.find((each) => each.name === name);
    return template && !template.edited ? [] : (template?.uid ?? name);
  });
}

/** The write that mends an order, or places the next provider's. */
function upkeepOf(scope: Scope, { order, orders, awaited }: OrderedStep): CreateWrite | undefined {
  const { view } = scope;
  const write = (particulars: Partial<CreateWrite>, work?: string): CreateWrite | undefined => {
    const podSets = view.workload.podSets.filter(({ name }) => order.stamp.podSets.includes(name));
    if (obstacleTo(podSets, view)) return undefined;
    return createWrite(view, stepOf(scope, order), order.stamp, particulars, work);
  };
  const faulty = faultyTemplates(scope, order);
  if (faulty.length > 0) return write({ templatesOnly: true, mends: order.uid }, faulty.join());
  const annotations = awaited === order ? undefined : order.annotations;
  if (!awaited) return write({ provider: order.terms.providers[orders.length], annotations });
  // An order that is open counts against a cap already, so mending it needs no turn.
  const { provider, uid: mends, upkeep, repair } = awaited;
  return upkeep && !repair
    ? write({ provider, mends, isBlameless: upkeep.isBlameless, annotations }, upkeep.id)
    : undefined;
}

export function repairOf(order: OrderView | undefined): RepairWrite | undefined {
  if (!order?.repair) return undefined;
  return { kind: 'repair', key: `repair/${order.uid}/${order.repair.id}`, provider: order.provider, uid: order.uid };
}

export function ready(scope: Scope, open: OrderedStep): Verdict {
  const { order, awaited = order, objects: keep } = open;
  const step = stepOf(scope, order);
  const { config, shaping } = step;
  const base = { keep, order, awaited, ...at(order.stamp) };
  const selector = Object.entries(shaping?.nodeSelector ?? {});
  for (const [label, detail] of Object.entries(config.nodeSelector)) {
    const value = entryOf(order.details, detail);
    if (value === undefined) continue;
    if (!isLabelValue(value)) {
      const message = `class detail "${detail}" of ${order.kind} "${order.name}" is not a valid value for node label "${label}": "${value}"`;
      const deadline = deadlineOf(scope, order.stamp.step, order.createdAt);
      const interruption = interruptionOf(scope, order.stamp.step, deadline, message);
      if (interruption) return endStep(scope, order.stamp, interruption, open);
      return verdict(scope, { obstructed: true, ...base, message, deadline });
    }
    selector.push([label, value]);
  }
  return verdict(scope, {
    state: 'Ready',
    ...base,
    message: withStep(
      scope.settings,
      { ...order.stamp, terms: { ...order.terms, domains: awaited.domains ?? order.terms.domains } },
      awaited.answer.message,
    ),
    podSetUpdates: podSetUpdatesFor(scope, step, open.orders, Object.fromEntries(selector)),
    outcome: outcomeOf(scope, open, 'Ready', { reason: awaited.answer.reason }),
  });
}

export function awaitAnswer(scope: Scope, order: OrderView): Verdict {
  const { check, settings } = scope;
  const { stamp } = order;
  const open = orderedStep(scope, order);
  const { awaited, objects: keep } = open;
  const ended = recordedEndOf(scope, stamp.step);
  if (ended) return endStep(scope, stamp, ended, open);
  const failure = failureOf(scope, open);
  const hasArrived = awaited?.answer.kind === 'arrived';
  if (!failure && hasArrived && faultyTemplates(scope, order).length === 0) return ready(scope, open);

  const deadline = deadlineOf(scope, stamp.step, order.createdAt);
  const { answer } = awaited ?? order;
  const dueBy = Math.min(answer.dueBy ?? 0, (deadline ?? Infinity) + LONGEST_OVERTIME_MS);
  const isDue = scope.now < dueBy;
  const interruption =
    interruptionOf(scope, stamp.step, isDue ? undefined : deadline) ??
    (failure ? undefined : cooledWhileWaiting(scope, stamp, answer));
  const move = interruption || isDue ? undefined : domainMove(scope, stamp.step, answer, deadline, failure);
  if (move) return leaveDomain(scope, move, open);
  const end = failure ?? interruption;
  if (end) return endStep(scope, stamp, end, open);
  // A worker that woke late may have made an earlier step's order again.
  const reached = furthest(scope);
  if (!isDue && reached?.previous && reached.step > stamp.step && settings.problem === undefined)
    return fallBack(scope, stamp, { kind: 'skip', ...reached.previous }, open);

  const create = check.state === 'Pending' ? upkeepOf(scope, open) : undefined;
  const [repair, lapsesAt] = [repairOf(awaited), isDue ? dueBy : domainLapsesAt(scope, stamp.step, answer, deadline)];
  const base = {
    keep,
    order,
    awaited: awaited ?? order,
    create,
    repair,
    deadline,
    lapsesAt,
    needsTurn: true,
    ...at(stamp),
  };
  if (create && isRefused(scope, stamp.step))
    return verdict(scope, { obstructed: true, ...base, message: check.message, refused: true });
  const progress = awaited?.answer.message ?? '';
  const message =
    settings.problem === undefined ? withStep(settings, stamp, progress, deadline) : progress || NOT_ACTIVE;
  const record = recordOf(scope, stamp.step);
  const mended = record?.refused ? { ...record, refused: undefined } : undefined;
  return verdict(scope, { message, record: mended, ...base });
}
