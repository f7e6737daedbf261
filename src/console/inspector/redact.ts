/** What the inspector may see. Each field is named here, so that nothing added to a view leaves by accident. */
import type { AnyEventObject } from 'xstate';
import { withStage } from '../../../machines/compat.ts';
import { cut, isRefusal, timestamp } from '../../../machines/rules/text.ts';
import type { Condition, View } from '../../../machines/rules/view.ts';
import type { FlushOutput, WorkloadContext } from '../../../machines/workload/context.ts';

const MESSAGE_BYTES = 1_024;

/** The API server's refusal of a template can quote its environment. */
function safeMessage(message: string): string {
  return isRefusal(message)
    ? 'The creation was refused; `usher explain` has the message.'
    : cut(message, MESSAGE_BYTES);
}

function statuses(conditions: Readonly<Record<string, Condition>>): object {
  return Object.fromEntries(Object.entries(conditions).map(([type, { status, reason }]) => [type, { status, reason }]));
}

function redactView({ workload, orders }: View): object {
  const { namespace, name, resourceVersion, active, conditions, checks, requeueAt } = workload;
  return {
    workload: `${namespace}/${name}`,
    resourceVersion,
    active,
    conditions: statuses(conditions),
    requeueAt: requeueAt && timestamp(requeueAt),
    checks: checks.map(({ name, state, message, retryCount }) => ({
      name,
      state,
      message: safeMessage(message),
      retryCount,
    })),
    requests: orders.map(
      ({ name, provider, terms: { className }, stamp: { attempt, step }, answer: { kind, condition } }) => {
        return {
          name,
          provider,
          className,
          attempt,
          step,
          answer: kind,
          conditions: statuses(condition ? { [condition.type]: condition } : {}),
        };
      },
    ),
  };
}

export function redactContext({ facts, writes = [], deferrals, wakeAt, causes }: WorkloadContext): object {
  return {
    causes,
    view: redactView(facts.view),
    verdicts: facts.verdicts.map(withStage).map(({ check, stage, phase, state, step }) => ({
      check: check.name,
      stage,
      phase,
      state,
      step,
    })),
    writes: writes.map(({ kind }) => kind),
    holds: deferrals.map(({ result, tries, until }) => ({ result, tries, until: timestamp(until) })),
    wakeAt: wakeAt && timestamp(wakeAt),
  };
}

export function redactEvent(event: AnyEventObject): AnyEventObject {
  const { type } = event;
  if (type === 'observed') return { type, view: redactView(event.view as View) };
  if (type !== 'xstate.done.actor.flush') return { type };
  return {
    type,
    results: (event.output as FlushOutput).results.map(({ write, result }) => ({ write: write.kind, result })),
  };
}
