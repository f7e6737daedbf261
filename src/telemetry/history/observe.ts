/** Turns what a worker does into the lines of each Workload's timeline. */
import { factsOf } from '../../../machines/rules/facts.ts';
import { cut } from '../../../machines/rules/text.ts';
import type { Worker } from '../../sharding/worker.ts';
import { nextDomainOf } from '../domains.ts';
import { sinceOf } from '../since.ts';
import { outcomesOf, type HistoryRecord } from './records.ts';
import { aboutWorkload } from './signature.ts';
import { whyOf } from './why.ts';

const MESSAGE_BYTES = 1_024;

export function observe(worker: Worker, add: (record: HistoryRecord) => void): void {
  const { host, writer, membership, client } = worker;

  // Kubernetes keeps whole seconds.
  let assignedAt = Infinity;
  membership.on('assigned', () => (assignedAt = Math.floor(client.now() / 1000) * 1000));
  host.on('transition', ({ from, to, causes, context: { facts } }) => {
    const { workload } = facts.view;
    // An actor that starts in a state older than its shard's handover is a takeover, and nothing has happened.
    if (!from && (sinceOf(to, facts) ?? workload.conditions.QuotaReserved?.since ?? 0) < assignedAt) return;
    const why = whyOf(to, causes, facts);
    add({
      type: 'transition',
      ...aboutWorkload(worker, workload),
      from,
      to,
      causes: causes.length > 0 ? [...causes] : undefined,
      why: why && cut(why, MESSAGE_BYTES),
    });
  });

  // From the write and not from the actor: it is made once, also when the failure came while no worker was alive.
  writer.on('written', (write, view) => {
    const written = outcomesOf(write).map((outcome) => JSON.stringify(outcome));
    if (written.length === 0) return;
    for (const verdict of factsOf(view, client.now()).verdicts) {
      const { check, order, awaited, outcome, failure } = verdict;
      if (!order || !outcome || !written.includes(JSON.stringify(outcome))) continue;
      if (write.kind === 'delete' && write.uid !== order.uid) continue;
      const { step, stepName, pool, domain, provider, className, result, reason } = outcome;
      const { message, placedShare } = awaited?.answer ?? {};
      const progress = !failure || placedShare !== undefined ? message : undefined;
      add({
        type: 'outcome',
        ...aboutWorkload(worker, view.workload),
        check: check.name,
        attempt: order.stamp.attempt,
        step: view.catalog.checks.get(check.name)?.plan === undefined ? undefined : step,
        stepName,
        pool,
        domain,
        nextDomain: nextDomainOf(verdict),
        provider,
        request: order.name,
        className,
        result,
        reason: cut(reason, 128),
        message: cut([failure?.message, progress].filter(Boolean).join('; '), MESSAGE_BYTES),
      });
    }
  });
}
