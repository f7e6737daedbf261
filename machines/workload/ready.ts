/**
 * The machines are there. usher turns the check Ready, with the updates that lead the job's pods to them, and looks after
 * the order until the pods have taken over. It orders nothing more: a loss before admission goes back to provisioning.
 */
import type { Facts } from '../rules/facts.ts';
import { answerChecks } from '../rules/status-intents.ts';
import type { Write } from '../rules/writes.ts';
import { ATTEMPT_ENDS } from './exits.ts';
import { not, on, type Condition, type State } from './state.ts';

const isAdmitted: Condition = ({ admitted }) => admitted;
const lacksANode: Condition = ({ verdicts }) => verdicts.some(({ run }) => run && run.lost.length > 0);
const aCheckLacksMachines: Condition = ({ verdicts }) => verdicts.some(({ state }) => state === 'Pending');

/** Work that asks for no machine, such as deleting a placeholder whose pod has come. */
export function repairOrders({ verdicts }: Facts): Write[] {
  return verdicts.flatMap(({ repair }) => repair ?? []);
}

export const ready: State = {
  description: 'It has its machines.',
  exits: [...ATTEMPT_ENDS, on('capacityLost', aCheckLacksMachines, 'provisioning.waiting')],
  states: {
    provisioned: {
      description: 'Its check turns Ready, and Kueue admits it when every check is.',
      isFor: ({ state }) => state === 'Ready',
      writes: [answerChecks],
      orders: [repairOrders],
      exits: [on('admitted', isAdmitted, 'ready.admitted')],
    },
    admitted: {
      description: 'The job has started, and its pods take over the machines.',
      writes: [answerChecks],
      orders: [repairOrders],
      exits: [on('viewJumped', not(isAdmitted), 'queued'), on('nodeLost', lacksANode, 'ready.recovering')],
    },
    recovering: {
      description:
        'The running job has lost a node. If its step has a recoverWithin, it has that long to be whole again.',
      writes: [answerChecks],
      orders: [repairOrders],
      exits: [on('recovered', not(lacksANode), 'ready.admitted')],
    },
  },
};
