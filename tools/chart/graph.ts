/** A machine as boxes and arrows, read from its own definition. */
import type { AnyStateMachine, AnyStateNode } from 'xstate';

export interface Box {
  /** The dotted path from the root: `lifecycle.provisioning.waiting`. */
  readonly id: string;
  readonly name: string;
  readonly initial: boolean;
  readonly children: readonly Box[];
}

export interface Arrow {
  readonly from: string;
  readonly to: string;
  /** The event, or the guard in brackets. */
  readonly label: string;
}

export interface Graph {
  readonly regions: readonly Box[];
  readonly arrows: readonly Arrow[];
}

function boxOf(node: AnyStateNode): Box {
  const initial = node.parent?.config.initial === node.key;
  return { id: node.path.join('.'), name: node.key, initial, children: Object.values(node.states).map(boxOf) };
}

function arrowsOf(node: AnyStateNode): Arrow[] {
  const own = [...(node.always ?? []), ...[...node.transitions.values()].flat()].flatMap(
    ({ target = [], guard, eventType }) => {
      const event = eventType.replace(/^xstate\.done\.actor\..*/, 'done');
      const condition = typeof guard === 'string' ? guard : (guard as { type: string } | undefined)?.type;
      const label = [event, condition && `[${condition}]`].filter(Boolean).join(' ');
      return target.map(({ path }): Arrow => ({ from: node.path.join('.'), to: path.join('.'), label }));
    },
  );
  return [...own, ...Object.values(node.states).flatMap(arrowsOf)];
}

export function graphOf(machine: AnyStateMachine): Graph {
  return { regions: boxOf(machine.root).children, arrows: arrowsOf(machine.root) };
}
