/** The cause of a transition in words, where the state's name does not give it. */
import { checksIn, type Facts } from '../../../machines/rules/facts.ts';
import { howItEnded } from '../../../machines/rules/steps.ts';
import { formatDuration, isRefusal, nodesText, timestamp } from '../../../machines/rules/text.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { CheckState } from '../../../machines/rules/view.ts';
import { CHART } from '../../../machines/workload/chart.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { domainOf, isBetweenDomains, nextDomainOf } from '../domains.ts';

/** The API server's refusal can quote a pod's environment, so only its start, which names the object, is kept. */
function withoutRefusal(message: string): string {
  return isRefusal(message) ? `${message.split(':', 1)[0]}; the check has the API server's words` : message;
}

function backoff({ view: { workload } }: Facts): string | undefined {
  const { requeueAt, checks, conditions } = workload;
  if (requeueAt === undefined || !conditions.Evicted) return undefined;
  const { reason, since } = conditions.Evicted;
  // The eviction can come a moment after the check that began the backoff.
  const asked = reason === 'AdmissionCheck' ? checks.map((check) => (check.requeueAfterSeconds ?? 0) * 1000) : [];
  return `for ${formatDuration(Math.max(requeueAt - since, ...asked))}, until ${timestamp(requeueAt)}`;
}

/** Our own checks' failures are records of their own. */
function othersIn(facts: Facts, state: CheckState): string | undefined {
  const check = checksIn(facts, state).find(({ name }) => !facts.view.catalog.checks.has(name));
  return check && `check "${check.name}" is in ${state}: ${withoutRefusal(check.message)}`;
}

function wayOn({ view }: Facts, verdict: Verdict): string | undefined {
  const { step, previous, order } = verdict;
  const next = nextDomainOf(verdict);
  if (next !== undefined) return `step ${step} leaves ${domainOf(view, verdict)} for ${next}`;
  if (isBetweenDomains(view, verdict)) return `step ${step} has moved on to ${domainOf(view, verdict)}`;
  return previous && `step ${step - 1} ${howItEnded(previous)}${order ? '' : ` (${previous.message})`}`;
}

function ofState(to: LifecycleState, facts: Facts): string | undefined {
  const verdict = facts.verdicts.find((each) => CHART.isFor(to, each));
  const { message, order } = verdict ?? {};
  switch (to) {
    case 'provisioning.blocked':
      return facts.view.catalog.checks.get(verdict?.check.name ?? '')?.problem ?? (message && withoutRefusal(message));
    case 'provisioning.inLine':
      return message;
    case 'provisioning.requesting':
    case 'provisioning.fallingBack':
      return verdict && wayOn(facts, verdict);
    case 'provisioning.waiting': {
      const domain = verdict && domainOf(facts.view, verdict);
      return domain && `in ${domain}`;
    }
    case 'retry.requested':
    case 'eviction.rejecting':
      return verdict && !order ? message : othersIn(facts, to === 'retry.requested' ? 'Retry' : 'Rejected');
    case 'transfer.leaving':
      return verdict?.transfer?.message;
    case 'ready.recovering':
      return `it has lost ${nodesText(facts.verdicts.flatMap(({ run }) => run?.lost ?? []))}`;
    case 'retry.backoff':
      return backoff(facts);
    case 'eviction.deactivating':
      return facts.view.workload.conditions.DeactivationTarget?.message;
    default:
      return undefined;
  }
}

export function whyOf(to: LifecycleState, causes: readonly string[], facts: Facts): string | undefined {
  const { Evicted } = facts.view.workload.conditions;
  // The lines before it tell of an eviction that a check caused.
  const evicted = causes.includes('evicted') && Evicted && !Evicted.reason.endsWith('AdmissionCheck');
  return [evicted && Evicted.message, ofState(to, facts)].filter(Boolean).join('; ') || undefined;
}
