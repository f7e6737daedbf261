/**
 * The Workload has quota and no machines. usher goes through the steps of its plan, with one order at a time for each
 * check. With several checks the worst picks the state, which then also makes the writes of the states after it here.
 */
import type { Facts } from '../rules/facts.ts';
import { cancellation } from '../rules/object-intents.ts';
import { answerChecks } from '../rules/status-intents.ts';
import { awaitsAnswer, lacksOrder, movesOn } from '../rules/verdict.ts';
import type { Write } from '../rules/writes.ts';
import { ATTEMPT_ENDS, stepEnds } from './exits.ts';
import { repairOrders } from './ready.ts';
import { and, not, on, type Condition, type State } from './state.ts';

const aCheckIsObstructed: Condition = ({ verdicts }) => verdicts.some(({ obstructed }) => obstructed);
const aStepIsLeft: Condition = ({ verdicts }) => verdicts.some(movesOn);
const aTurnIsLacking: Condition = ({ verdicts }) => verdicts.some(({ lacksTurn }) => lacksTurn);
const anOrderIsMissing: Condition = ({ verdicts }) => verdicts.some(lacksOrder);
const anOrderIsOpen: Condition = ({ verdicts }) => verdicts.some(awaitsAnswer);
const everyCheckIsServed: Condition = ({ verdicts, reserved, evicted }) =>
  reserved && !evicted && verdicts.every(({ state }) => state === 'Ready');
const hasOrdered: Condition = ({ verdicts, view }) => verdicts.some(({ order }) => order) || view.templates.length > 0;

/** The order's version is a precondition, so machines that come at the last moment win. */
function cancelOrders({ verdicts }: Facts): Write[] {
  return verdicts.flatMap(({ superseded, order, outcome }) => {
    if (!superseded || !order) return [];
    const { uid, resourceVersion } = order;
    return { ...cancellation(order), key: `delete/${uid}/${resourceVersion}`, resourceVersion, outcome };
  });
}

/** While the last step's order is open, this makes only the next step's templates, which record how far the plan is. */
function createOrders({ verdicts }: Facts): Write[] {
  return verdicts.flatMap((verdict) => (awaitsAnswer(verdict) ? [] : (verdict.create ?? [])));
}

/** Makes again what an open order has lost, and adds the placeholders that prove a request's machines. */
function completeOrders({ verdicts }: Facts): Write[] {
  return verdicts.flatMap((verdict) => (awaitsAnswer(verdict) ? (verdict.create ?? []) : []));
}

const KEEP_ORDERS = [completeOrders, repairOrders];
const CHANGE_ORDERS = [cancelOrders, createOrders, ...KEEP_ORDERS];
const ORDER_PLACED = on('orderPlaced', and(anOrderIsOpen, not(anOrderIsMissing)), 'provisioning.waiting');
const ORDER_LOST = on('orderLost', anOrderIsMissing, 'provisioning.requesting');

export const provisioning: State = {
  description: 'It has quota, and no machines yet.',
  exits: [
    ...ATTEMPT_ENDS,
    on('obstacleFound', aCheckIsObstructed, 'provisioning.blocked'),
    ...stepEnds(aStepIsLeft, 'provisioning.fallingBack'),
    on('planFull', aTurnIsLacking, 'provisioning.inLine'),
    on('capacityArrived', and(everyCheckIsServed, hasOrdered), 'ready.provisioned'),
    on('orderNotNeeded', and(everyCheckIsServed, not(hasOrdered)), 'ready.provisioned'),
  ],
  states: {
    requesting: {
      description: 'usher is making its order.',
      isFor: lacksOrder,
      writes: [answerChecks],
      orders: [createOrders, ...KEEP_ORDERS],
      exits: [ORDER_PLACED],
    },
    inLine: {
      description: 'Its plan has as many open orders as it allows. Waiting for a turn uses up no deadline.',
      isFor: ({ lacksTurn = false }) => lacksTurn,
      writes: [answerChecks],
      orders: CHANGE_ORDERS,
      exits: [on('turnGranted', not(aTurnIsLacking), 'provisioning.requesting')],
    },
    blocked: {
      description: 'Something keeps usher from ordering, and the check says what. The step’s deadline runs.',
      isFor: ({ obstructed = false }) => obstructed,
      writes: [answerChecks],
      orders: CHANGE_ORDERS,
      exits: [on('obstacleCleared', not(aCheckIsObstructed), 'provisioning.requesting')],
    },
    waiting: {
      description: 'Its order is open, and the machines have not all come.',
      isFor: awaitsAnswer,
      writes: [answerChecks],
      orders: KEEP_ORDERS,
      exits: [ORDER_LOST],
    },
    fallingBack: {
      description: 'A step has ended. usher cancels its order, and makes the next step’s.',
      isFor: movesOn,
      writes: [answerChecks],
      orders: CHANGE_ORDERS,
      exits: [ORDER_PLACED, ORDER_LOST],
    },
  },
};
