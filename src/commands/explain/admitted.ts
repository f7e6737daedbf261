/** The story of an admitted Workload, whose pods may still have no machines. */
import type { Facts } from '../../../machines/rules/facts.ts';
import type { Story } from './explanation.ts';
import type { Scene } from './scene.ts';

/** For a reader who cannot see the order: it holds its machines for seconds, unless the job is very large. */
const HANDED_OVER_MS = 60_000;

function isHoldOver({ view, now }: Facts, seesOrders: boolean): boolean {
  const { checks, conditions } = view.workload;
  if (!checks.some(({ placed }) => placed)) return false;
  if (seesOrders) return !view.orders.some(({ handOverMs }) => handOverMs !== undefined);
  return now - (conditions.Admitted?.since ?? now) > HANDED_OVER_MS;
}

function fateOfMachines({ facts, seesOrders, pods }: Scene): string {
  if (!isHoldOver(facts, seesOrders) || (pods?.found && !pods.scheduler)) return '';
  const rule = 'Ready is no reservation, since any pod may preempt what holds a machine.';
  // Only the scheduler can tell machines that are full from machines that have gone.
  const taken = pods?.scheduler?.includes('Insufficient') ? ', and other pods took them' : '';
  return ` Its machines are no longer held for it${taken}. ${rule}`;
}

function trouble(scene: Scene): string | undefined {
  const { PodsReady } = scene.facts.view.workload.conditions;
  const { found = 0, ready = 0, withoutNode = 0, scheduler } = scene.pods ?? {};
  if (ready === found && PodsReady?.status !== false) return undefined;
  const fact =
    withoutNode > 0
      ? `${withoutNode} of its ${found} pods ${withoutNode === 1 ? 'has' : 'have'} no node`
      : `its pods are not all ready${ready < found ? `: all have nodes, and ${ready} of ${found} are ready` : ''}`;
  const words = scheduler === undefined ? '' : ` The scheduler says: ${scheduler}`;
  return `It is admitted, but ${fact}.${fateOfMachines(scene)}${words}`;
}

export function admittedStory(scene: Scene): Story {
  const { namespace, conditions } = scene.facts.view.workload;
  const command = `kubectl get pods -n ${namespace}`;
  const why = trouble(scene);
  if (why === undefined)
    return {
      why: 'It is admitted, and waits for nothing from Kueue or usher.',
      next: { what: 'It runs until it finishes or is evicted.' },
      advice: [{ text: 'If its pods do not start, look at them.', command }],
    };
  // Kueue sets PodsReady only under waitForPodsReady.
  const limit = conditions.PodsReady
    ? 'Kueue evicts it if they are not ready within the time that waitForPodsReady allows.'
    : 'It keeps its quota for as long as that takes.';
  return {
    why,
    next: { what: `It runs once its pods are ready; usher orders no more machines for them. ${limit}` },
    advice: [{ text: 'See what its pods wait for.', command }],
  };
}
