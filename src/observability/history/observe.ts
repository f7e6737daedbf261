/** Turns what a worker does into records. */
import { factsOf } from '../../../machines/rules/facts.ts';
import { cut } from '../../../machines/rules/text.ts';
import type { View } from '../../../machines/rules/view.ts';
import { sinceOf } from '../explain/since.ts';
import type { Worker } from '../../sharding/worker.ts';
import { outcomesOf, type HistoryRecord } from './records.ts';

const MESSAGE_BYTES = 1_024;

export function observe({ host, writer, membership, options }: Worker, add: (record: HistoryRecord) => void): void {
  const about = ({ workload: { namespace, name, uid } }: View): Omit<HistoryRecord, 'type'> => {
    return { v: 1, at: new Date().toISOString(), worker: options.workerId, namespace, name, uid };
  };

  // Kubernetes keeps whole seconds.
  let assignedAt = Infinity;
  membership.on('assigned', () => (assignedAt = Math.floor(Date.now() / 1000) * 1000));
  host.on('transition', ({ from, to, context: { facts } }) => {
    // An actor that starts in a state older than its shard's handover is a takeover, and nothing has happened.
    if (from || (sinceOf(to, facts) ?? 0) >= assignedAt) add({ ...about(facts.view), type: 'transition', from, to });
  });

  // From the write and not from the actor: it is made once, also when the failure came while no worker was alive.
  writer.on('written', (write, view) => {
    const outcomes = outcomesOf(write);
    if (outcomes.length === 0) return;
    const { verdicts } = factsOf(view, Date.now());
    for (const { check, order: request, awaited, failure, outcome } of verdicts) {
      const settings = view.catalog.checks.get(check.name);
      if (
        !request ||
        !outcome ||
        !settings ||
        !outcomes.some((each) => JSON.stringify(each) === JSON.stringify(outcome))
      )
        continue;
      if (write.kind === 'delete' && write.uid !== request.uid) continue;
      add({
        ...about(view),
        type: 'outcome',
        check: check.name,
        attempt: request.stamp.attempt,
        step: settings.plan === undefined ? undefined : outcome.step,
        request: request.name,
        className: outcome.className,
        result: outcome.result,
        reason: cut(outcome.reason, 128),
        message: cut((failure ?? awaited?.answer)?.message ?? '', MESSAGE_BYTES),
      });
    }
  });
}
