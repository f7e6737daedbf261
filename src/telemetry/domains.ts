/** Where a step stands among its domains, in the words that people are shown. */
import { entryOf, progressOf } from '../../machines/rules/progress.ts';
import { domainsText } from '../../machines/rules/text.ts';
import type { Verdict } from '../../machines/rules/verdict.ts';
import type { DomainTry, OrderView, StepRecord, View } from '../../machines/rules/view.ts';

/** The Workload's record of this step of its present reservation. It needs no settings, which a reader may lack. */
export function stepRecordIn({ workload }: View, check: string, step: number): StepRecord | undefined {
  const record = entryOf(progressOf(workload).steps, check);
  return record?.evictions === workload.evictions && record.step === step ? record : undefined;
}

export function recordedTry(view: View, { check, step }: Verdict): DomainTry | undefined {
  return stepRecordIn(view, check.name, step)?.domain;
}

/** An order that left the choice to the autoscaler is in the domain that its machines show. */
export function domainOfOrder(order: OrderView, awaited: OrderView = order): string | undefined {
  return domainsText(awaited.domains ?? order.terms.domains);
}

/** The domain that the verdict's step tries: its order's or, between two orders, the recorded one. */
export function domainOf(view: View, verdict: Verdict): string | undefined {
  const { order, awaited, step } = verdict;
  if (order?.stamp.step === step) return domainOfOrder(order, awaited);
  return domainsText(recordedTry(view, verdict)?.colocations);
}

/** Where the step goes next, if it is leaving a domain now. */
export function nextDomainOf({ outcome, record }: Verdict): string | undefined {
  return outcome?.result === 'NextDomain' ? domainsText(record?.domain?.colocations) : undefined;
}

/** The step has left a domain, and has yet to order in the next. */
export function isBetweenDomains(view: View, verdict: Verdict): boolean {
  const { round = 1, left = [], misled = [] } = recordedTry(view, verdict) ?? {};
  return !verdict.order && !verdict.failure && (round > 1 || left.length + misled.length > 0);
}

/** Follows the words that it qualifies: ` in zone=a`. */
export function inDomain(domain: string | undefined): string {
  return domain === undefined ? '' : ` in ${domain}`;
}
