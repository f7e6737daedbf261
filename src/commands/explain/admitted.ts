/** The story of an admitted Workload, whose pods may still have no machines. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { PODS } from '../../kube/resources.ts';
import { kubectlGet } from './advice.ts';
import type { PodsReport, Story } from './explanation.ts';
import type { Scene } from './scene.ts';

/** For a reader who cannot see the order: it holds its machines for seconds, unless the job is very large. */
const HANDED_OVER_MS = 60_000;

function isHoldOver({ view, now }: Facts, seesOrders: boolean): boolean {
  const { checks, conditions } = view.workload;
  if (!checks.some(({ placed }) => placed)) return false;
  if (seesOrders) return !view.orders.some(({ handOverMs }) => handOverMs !== undefined);
  return now - (conditions.Admitted?.since ?? now) > HANDED_OVER_MS;
}

const MOST_NODES_NAMED = 3;

/** A sentence for each, with a space before it. */
export function nodeTroubles({ troubledNodes = [] }: Partial<PodsReport> = {}): string {
  const named = troubledNodes.slice(0, MOST_NODES_NAMED).map(({ name, trouble }) => ` Its node "${name}" ${trouble}.`);
  const more = troubledNodes.length - named.length;
  return named.join('') + (more > 0 ? ` ${more} more of its nodes have trouble too.` : '');
}

function fateOfMachines({ facts, seesOrders, pods }: Scene): string {
  if (pods?.troubledNodes?.length) return nodeTroubles(pods);
  if (!isHoldOver(facts, seesOrders) || (pods?.found && !pods.scheduler)) return '';
  const rule = 'Ready is no reservation, since any pod may preempt what holds a machine.';
  const causes = `other pods took them${pods?.troubledNodes ? '' : ', or a node that you may not read has failed'}`;
  const guess = pods?.scheduler?.includes('Insufficient') ? ` A guess: ${causes}.` : '';
  return ` Its machines are no longer held for it.${guess} ${rule}`;
}

function trouble(scene: Scene): string | undefined {
  const { PodsReady } = scene.facts.view.workload.conditions;
  const { found = 0, ready = 0, withoutNode = 0, scheduler } = scene.pods ?? {};
  const troubles = nodeTroubles(scene.pods);
  if (ready === found && PodsReady?.status !== false) return troubles ? `It is admitted.${troubles}` : undefined;
  const fact =
    withoutNode > 0
      ? `${withoutNode} of its ${found} pods ${withoutNode === 1 ? 'has' : 'have'} no node`
      : `its pods are not all ready${ready < found ? `: all have nodes, and ${ready} of ${found} are ready` : ''}`;
  const words = scheduler === undefined ? '' : ` The scheduler says: ${scheduler}`;
  return `It is admitted, but ${fact}.${fateOfMachines(scene)}${words}`;
}

export function admittedStory(scene: Scene): Story {
  const { conditions } = scene.facts.view.workload;
  const command = kubectlGet(scene.facts, PODS);
  const why = trouble(scene);
  if (why === undefined)
    return {
      why: 'It is admitted, and waits for nothing from Kueue or usher.',
      next: { what: 'It runs until it finishes or is evicted.' },
      advice: [{ text: 'If its pods do not start, look at them.', ...command }],
    };
  // Kueue sets PodsReady only under waitForPodsReady.
  const limit = conditions.PodsReady
    ? 'Kueue evicts it if they are not ready within the time that waitForPodsReady allows.'
    : 'It keeps its quota for as long as that takes.';
  return {
    why,
    next: { what: `It runs once its pods are ready; usher orders no more machines for them. ${limit}` },
    advice: [{ text: 'See what its pods wait for.', ...command }],
  };
}
