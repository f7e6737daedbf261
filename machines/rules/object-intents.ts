/** Deleting the orders and templates that are no longer wanted. */
import { revocationOf } from './cap.ts';
import { lessonOf } from './cool-downs.ts';
import type { Facts } from './facts.ts';
import { isSinceLastEviction } from './scope.ts';
import { leadingDomain } from './text.ts';
import type { ObjectView, OrderView, TemplateView } from './view.ts';
import type { DeleteWrite, Lesson, Write } from './writes.ts';

export function cancellation({ name, uid, provider }: OrderView): DeleteWrite {
  return { kind: 'delete', key: `delete/${uid}`, resource: 'request', provider, name, uid };
}

export function templateDeletion({ name, uid }: Pick<TemplateView, 'name' | 'uid'>, lesson?: Lesson): DeleteWrite {
  return { kind: 'delete', key: `delete/${uid}`, resource: 'template', name, uid, lesson };
}

function isWanted(object: ObjectView | OrderView, facts: Facts): boolean {
  const { workload, catalog, podsRunOn } = facts.view;
  const holdsMachines = 'handOverMs' in object && object.handOverMs !== undefined;
  if (facts.finished) return podsRunOn === true && !holdsMachines && isSinceLastEviction(object, workload);
  if (facts.evicted) return false;
  const { check: name } = object.stamp;
  const verdict = facts.verdicts.find(({ check }) => check.name === name);
  if (verdict) return verdict.keep.includes(object);
  if (!isSinceLastEviction(object, workload) || (holdsMachines && (facts.admitted || !facts.reserved))) return false;
  // An AdmissionCheck that is only missing may come back.
  const mayBeOurs = catalog.checks.has(name) || catalog.otherChecks?.has(name) === false;
  // The next assignment may be the same. Kueue lists an `onFlavors` check only while there is one.
  if (!facts.reserved) return mayBeOurs && revocationOf(facts.view, name) !== 'Overdue';
  // A job keeps its machines when its AdmissionCheck is deleted or, while it runs, taken off its queue.
  const check = workload.checks.find((listed) => listed.name === name);
  if (check) return !facts.active || check.state === 'Ready' || mayBeOurs;
  return facts.admitted && facts.view.orders.some(({ stamp, arrivedAt }) => stamp.check === name && arrivedAt);
}

/** A job that is evicted because its pods never got the machines that its order promised is a failure of that step. */
function lessonFrom({ stamp }: TemplateView, { view, evicted }: Facts): Lesson | undefined {
  const { uid, evictions, conditions } = view.workload;
  const settings = view.catalog.checks.get(stamp.check);
  const neverStarted = evicted && view.podsLackedNodes && conditions.PodsReady?.reason !== 'WaitForRecovery';
  if (!neverStarted || !settings || stamp.workloadUid !== uid || stamp.evictions !== evictions - 1) return undefined;
  // Placeholders have shown that the pool had the machines.
  if (settings.steps[stamp.step - 1]?.readyWhen === 'Placed') return undefined;
  const lesson = { result: 'failed', reason: 'PodsReadyTimeout', domain: leadingDomain(stamp.terms?.domains) } as const;
  return lessonOf(view, settings, stamp.step, lesson, stamp.terms);
}

/** Every state sweeps, since a worker that wakes from a pause can create an object at any time. */
export function sweep(facts: Facts): Write[] {
  const isUnwanted = (object: ObjectView): boolean => !object.deleting && !isWanted(object, facts);
  return [
    ...facts.view.orders.filter(isUnwanted).map(cancellation),
    ...facts.view.templates.filter(isUnwanted).map((each) => templateDeletion(each, lessonFrom(each, facts))),
  ];
}
