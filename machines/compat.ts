/**
 * All that exists only for programs written against earlier releases: `View.requests`, `Verdict.stage`, `phase` and
 * `request`, and `place`, `holds` and `timerAt` in a context. It wraps the chart, so nothing inside can come to rely on them.
 */
import type { PromiseActorLogic, StateMachine } from 'xstate';
import { PROVISIONING_REQUEST, requestAsOrder, type RequestView } from '../src/providers/provisioning-request/order.ts';
import * as rules from './rules/facts.ts';
import type { Deferral } from './rules/results.ts';
import { isRefusal } from './rules/text.ts';
import type { Verdict as BareVerdict } from './rules/verdict.ts';
import type { OrderView, View as BareView } from './rules/view.ts';
import * as chart from './workload/chart.ts';
import type * as bare from './workload/context.ts';
import { machineOf } from './workload/machine.ts';
import type { Cause, LifecycleState } from './workload/names.ts';

export type { RequestCondition, RequestView } from '../src/providers/provisioning-request/order.ts';

/** The states that a single check can call for, each with its short name. */
const PHASES = {
  'transfer.leaving': 'retry',
  'provisioning.blocked': 'blocked',
  'provisioning.inLine': 'requesting',
  'provisioning.requesting': 'requesting',
  'provisioning.waiting': 'waiting',
  'provisioning.fallingBack': 'fallingBack',
  'ready.provisioned': 'ready',
  'retry.requested': 'retry',
  'eviction.rejecting': 'rejected',
} as const;

type With<Base, Changes> = Omit<Base, keyof Changes> & Readonly<Changes>;

export type Stage = keyof typeof PHASES;
export type Phase = (typeof PHASES)[Stage];
export type Hold = Deferral;
/** `requests` is read only when `orders` is absent. */
export type View = With<BareView, { orders?: readonly OrderView[]; requests: readonly RequestView[] }>;
export type Verdict = With<BareVerdict, { stage?: Stage; phase: Phase; request?: RequestView }>;
export type Facts = With<rules.Facts, { view: View; verdicts: readonly Verdict[] }>;
export type Decision = With<chart.Decision, { facts: Facts }>;
export type WorkloadInput = With<bare.WorkloadInput, { view: View }>;
export type WorkloadEvent = { type: 'observed'; view: View } | { type: 'wake' };
export type WorkloadContext = With<
  bare.WorkloadContext,
  { facts: Facts; place: LifecycleState; holds: readonly Hold[]; timerAt?: number }
>;
export type FlushInput = { readonly latest: () => WorkloadContext };
export type FlushOutput = With<bare.FlushOutput, { view: View }>;

/** A view with no `orders` has no record of progress either, so only a check's message tells of a refusal. */
function withOrders(view: View): BareView {
  if (view.orders) return view as BareView;
  const checks = view.workload.checks.map((check) =>
    isRefusal(check.message) ? { ...check, showsRefusal: true } : check,
  );
  return {
    ...view,
    workload: { ...view.workload, checks },
    orders: view.requests.map((each) => ({ ...each, ...requestAsOrder(each) })),
  };
}

export function withStage(verdict: BareVerdict): Verdict {
  const stage =
    (Object.keys(PHASES) as Stage[]).find((each) => chart.CHART.isFor(each, verdict)) ?? 'provisioning.blocked';
  const request =
    verdict.order?.provider === PROVISIONING_REQUEST ? (verdict.order as OrderView & RequestView) : undefined;
  return { ...verdict, stage, phase: PHASES[stage], request };
}

const withStages = (facts: rules.Facts): rules.Facts & Facts =>
  ({ ...facts, verdicts: facts.verdicts.map(withStage) }) as unknown as rules.Facts & Facts;

export function decide(view: View, now: number): Decision {
  const decision = chart.decide(withOrders(view), now);
  return { ...decision, facts: withStages(decision.facts) };
}

export const concernsUsher = (view: View): boolean => rules.concernsUsher(withOrders(view));

const machine = machineOf(chart.CHART, {
  view: (view) => withOrders(view as View),
  context: (context) => {
    const { facts, state, deferrals } = context;
    return { ...context, facts: withStages(facts), place: state, holds: deferrals, timerAt: facts.deadline };
  },
});

type Flush = { src: 'flush'; logic: PromiseActorLogic<FlushOutput, FlushInput>; id: string | undefined };
// prettier-ignore
type Retyped = typeof machine extends StateMachine<infer _Context, infer _Event, infer Children, infer _Actor, infer Action,
  infer Guard, infer Delay, infer Value, infer Tag, infer _Input, infer Output, infer Emitted, infer Meta, infer Schema>
  ? StateMachine<WorkloadContext, WorkloadEvent | { type: Cause }, Children, Flush, Action, Guard, Delay, Value, Tag,
      WorkloadInput, Output, Emitted, Meta, Schema>
  : never;

export const workloadMachine = machine as unknown as Retyped;
