/** The writes to requests and templates. */
import type { Facts } from './facts.ts';
import { isSinceLastEviction } from './orders.ts';
import type { ObjectView, RequestView } from './view.ts';
import type { DeleteWrite, Write } from './writes.ts';

function deletion(resource: DeleteWrite['resource'], { name, uid }: ObjectView): DeleteWrite {
  return { kind: 'delete', key: `delete/${uid}`, resource, name, uid };
}

function isWanted(object: ObjectView, facts: Facts): boolean {
  const { workload, catalog } = facts.view;
  if (facts.finished || facts.evicted) return false;
  const verdict = facts.verdicts.find(({ check }) => check.name === object.stamp.check);
  if (verdict) return verdict.keep.includes(object);
  if (!isSinceLastEviction(object, workload)) return false;
  // The next assignment may be the same. Kueue lists an `onFlavors` check only while there is one.
  if (!facts.reserved) return catalog.checks.has(object.stamp.check);
  // A job keeps its machines when its AdmissionCheck is deleted or, while it runs, taken off its queue.
  const check = workload.checks.find(({ name }) => name === object.stamp.check);
  if (check) return !facts.active || check.state === 'Ready';
  const isProvisioned = ({ stamp, conditions }: RequestView): boolean =>
    stamp.check === object.stamp.check && conditions.Provisioned?.status === true;
  return facts.admitted && facts.view.requests.some(isProvisioned);
}

/** Every state sweeps, since a worker that wakes from a pause can create an object at any time. */
export function sweep(facts: Facts): Write[] {
  const isUnwanted = (object: ObjectView): boolean => !object.deleting && !isWanted(object, facts);
  return [
    ...facts.view.requests.filter(isUnwanted).map((request) => deletion('request', request)),
    ...facts.view.templates.filter(isUnwanted).map((template) => deletion('template', template)),
  ];
}

export function provision(facts: Facts): Write[] {
  return facts.verdicts.flatMap(({ create, superseded, request, outcome }): Write | [] => {
    if (!superseded || !request) return create ?? [];
    const { resourceVersion } = request;
    return {
      ...deletion('request', request),
      key: `delete/${request.uid}/${resourceVersion}`,
      resourceVersion,
      outcome,
    };
  });
}
