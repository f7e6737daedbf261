/** XState gives each root actor a system of its own, which is a third of its memory. So actors share a parent's. */
import { createActor, fromTransition, type Actor, type AnyActorRef } from 'xstate';

/** Stopping an actor searches every timer of its system, so one parent for all would be slow. */
const CHILDREN_EACH = 32;

/** Only its parent may stop an actor. Other events, such as a child's error, are the host's business. */
const parentLogic = fromTransition((state: undefined, event: { type: 'stop'; child: AnyActorRef }, { stopChild }) => {
  if (event.type === 'stop') stopChild(event.child);
  return state;
}, undefined);

export type Parent = Actor<typeof parentLogic>;

/** Gives the parent for each new actor. A parent is collected with its last child. */
export function* parents(): Generator<Parent, never> {
  for (;;) {
    const parent = createActor(parentLogic).start();
    for (let count = 0; count < CHILDREN_EACH; count++) yield parent;
  }
}
