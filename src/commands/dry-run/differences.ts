/** Puts the writes that usher wants into words. A write that stays wanted is one that the built-in controller did not make. */
import { cut } from '../../../machines/rules/text.ts';
import type { CheckSettings, CheckState, View } from '../../../machines/rules/view.ts';
import type { CheckUpdate, StatusChange, Write } from '../../../machines/rules/writes.ts';
import { activeConditionFor } from '../../controller/activation.ts';
import { conditionOf, type AdmissionCheck } from '../../kueue/objects.ts';
import { orderNames } from '../../providers/names.ts';

export interface Difference {
  /** The same for as long as the difference lasts, though its words may change. */
  readonly id: string;
  readonly would: string;
  readonly found: string;
}

/** A server's refusal can quote a pod's environment, and other messages can quote the refusal. */
function saying(state: CheckState, message: string): string {
  return `${state} ${JSON.stringify(cut(message.replace(/(Error creating \w+).*/s, '$1 …'), 256))}`;
}

function ofCheck(update: CheckUpdate, { workload }: View): Difference[] {
  const { name, state, message } = update;
  const check = workload.checks.find((candidate) => candidate.name === name);
  if (!check) return [];
  if (check.state !== state || check.message !== message) {
    const [would, found] = [saying(state, message), saying(check.state, check.message)];
    return [{ id: `check/${name}/${state}`, would: `set check ${name} to ${would}`, found }];
  }
  const field = update.podSetUpdates ? 'podSetUpdates' : 'retryCount';
  return [{ id: `check/${name}/${field}`, would: `clear ${field} of check ${name}`, found: 'left after a reset' }];
}

function ofStatus({ condition, checks = [], requeue }: StatusChange, view: View): Difference[] {
  if (condition) {
    const would = `set ${condition.type}=True, for the reason ${condition.reason}`;
    return [{ id: condition.type, would, found: `${condition.type} is not True` }];
  }
  const expired = { id: 'requeueAt', would: 'remove requeueAt', found: 'it has passed, and is still there' };
  return [...checks.flatMap((update) => ofCheck(update, view)), ...(requeue === null ? [expired] : [])];
}

export function differencesIn(write: Write, view: View): Difference[] {
  switch (write.kind) {
    case 'status':
      return ofStatus(write.change, view);
    case 'create': {
      const would = `create ${write.provider} ${orderNames(write.stamp)[0]} of class ${write.config.className}`;
      return [{ id: write.key, would, found: 'no request for this attempt' }];
    }
    case 'delete': {
      const order = view.orders?.find(({ uid }) => uid === write.uid);
      // The built-in controller's templates go with their request.
      if (!order) return [];
      const found = `it exists, of class ${order.terms.className} and for attempt ${order.stamp.attempt}`;
      return [{ id: write.key, would: `delete ${order.kind} ${order.name}`, found }];
    }
    case 'repair': {
      const order = view.orders?.find(({ uid }) => uid === write.uid);
      const would = `repair ${order?.kind ?? write.provider} ${order?.name ?? write.uid}, ordering no further machine`;
      return [{ id: write.key, would, found: 'it is not repaired' }];
    }
    case 'deactivate':
      return [{ id: write.kind, would: 'set spec.active=false', found: 'it is active' }];
    case 'steer':
      return [{ id: write.kind, would: 'change the flavors that are open to it', found: 'its pod sets are as before' }];
    case 'clear':
      return [{ id: write.kind, would: 'clear requeueState and the retry counts', found: 'they are still there' }];
  }
}

/** The two controllers word a fault differently, which is no difference in what they do. */
export function differencesOfCheck(check: AdmissionCheck, settings: CheckSettings): Difference[] {
  const [wanted, present] = [activeConditionFor(check, settings), conditionOf(check, 'Active')];
  if (!wanted || (wanted.status === present?.status && wanted.observedGeneration === present.observedGeneration))
    return [];
  const would = `set Active=${wanted.status} for generation ${wanted.observedGeneration}: ${wanted.message}`;
  const found = present ? `Active=${present.status} for generation ${present.observedGeneration ?? 0}` : 'no condition';
  return [{ id: 'Active', would, found }];
}
