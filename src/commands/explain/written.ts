/** What usher has written on a check and on its objects. It is all that there is to go on where the settings cannot be read. */
import { entryOf, progressOf } from '../../../machines/rules/progress.ts';
import { isSinceLastEviction } from '../../../machines/rules/scope.ts';
import { NOT_ACTIVE, isRefusal, timestamp } from '../../../machines/rules/text.ts';
import { awaitsAnswer, verdict, type Verdict } from '../../../machines/rules/verdict.ts';
import type { CheckView, ObjectView } from '../../../machines/rules/view.ts';
import type { StoredView } from '../../store/store.ts';
import type { Story } from './explanation.ts';
import { giveUp } from './advice.ts';
import { because, type Scene } from './scene.ts';

const STEP =
  /^(?:Retrying after [a-z ]+: )?Step (\d+) of (\d+) \([^)]*\)(?: in (?:[^,:]|,(?! ))+)?(?:, until ([\dT:-]+Z))?/;
const IN_LINE = 'waiting for a turn';

/** From a message such as `Step 1 of 2 (spot) in zone=a, until TIME`. */
export function stepIn(message: string): { step?: number; steps?: number; deadline?: number } {
  const [, step, steps, until] = STEP.exec(message) ?? [];
  return step ? { step: Number(step), steps: Number(steps), deadline: Date.parse(until ?? '') || undefined } : {};
}

/** Whether anything shows that this check is usher's. */
export function showsUsher({ workload, orders, templates }: StoredView, check: CheckView): boolean {
  const { steps, failures } = progressOf(workload);
  return (
    [...orders, ...templates].some(({ stamp }) => stamp.check === check.name) ||
    (entryOf(steps, check.name) ?? entryOf(failures, check.name)) !== undefined ||
    check.ownsPodSetUpdates ||
    STEP.test(check.message) ||
    check.message.startsWith(IN_LINE)
  );
}

/** For a Pending check. */
function isObstructed({ workload }: StoredView, { name, message }: CheckView, ordered: boolean): boolean {
  if (isRefusal(message) || message === NOT_ACTIVE) return true;
  // usher keeps a record of a step that it cannot order on. One with a domain is of a step that is about to order.
  const record = entryOf(progressOf(workload).steps, name);
  return (
    record?.evictions === workload.evictions && !record.domain && !ordered && message !== '' && !STEP.test(message)
  );
}

export function writtenVerdict(view: StoredView, check: CheckView): Verdict {
  const { state, message, requeueAfterSeconds } = check;
  const isCurrent = (object: ObjectView): boolean =>
    object.stamp.check === check.name && isSinceLastEviction(object, view.workload);
  const orders = view.orders.filter(isCurrent);
  const [order] = orders;
  // A later provider's order may be the one that counts.
  const awaited = orders.find(({ provider, terms }) => provider === terms.providers.at(-1));
  const written = stepIn(message);
  const stamp = (order ?? view.templates.findLast(isCurrent))?.stamp;
  const step = written.step ?? stamp?.step;
  const lacksTurn = state === 'Pending' && message.startsWith(IN_LINE);
  const previous = stamp?.step === step ? stamp?.previous : undefined;
  return verdict(
    { check },
    {
      lacksTurn,
      obstructed: state === 'Pending' && !lacksTurn && isObstructed(view, check, order !== undefined),
      ordered: true,
      state,
      message,
      requeueAfterSeconds,
      step,
      previous,
      order,
      awaited,
      deadline: written.deadline,
    },
  );
}

/** Undefined for a state whose usual story needs no settings. */
export function writtenStory({ facts }: Scene, written: Verdict): Story | undefined {
  const { obstructed, lacksTurn, check, deadline, order } = written;
  const { name, message } = check;
  if (obstructed)
    return {
      why: because(`Check "${name}" cannot go on`, message),
      next: { what: 'It goes on as soon as that is mended. The quota is held meanwhile.' },
      advice: [{ text: 'Mend what the message names, or show it to an administrator.' }],
    };
  if (lacksTurn)
    return {
      why: `It has quota, and is ${message}.`,
      next: { what: 'Turns go by priority, and then to the oldest reservation. No deadline runs meanwhile.' },
      advice: [giveUp(facts)],
    };
  if (!awaitsAnswer(written)) return undefined;
  return {
    why: because(`It has quota, and check "${name}" is Pending`, message || order?.answer.message),
    next:
      deadline === undefined
        ? { what: 'Kueue admits it when every check is Ready.' }
        : { what: 'Unless capacity comes first, this step times out.', at: timestamp(deadline) },
    advice: [giveUp(facts)],
  };
}
