/** Attaches to one running actor, and speaks the Stately inspector's protocol for it. */
import { randomUUID } from 'node:crypto';
import { createInspector, type StatelyInspectionEvent } from '@statelyai/inspect';
import type { SnapshotFrom } from 'xstate';
import { CAUSES, type Cause } from '../../../machines/workload/names.ts';
import type { WorkloadActor } from '../../controller/host.ts';
import { redactContext, redactEvent } from './redact.ts';

/** Returns what detaches it. */
export function tap(actor: WorkloadActor, name: string, send: (message: StatelyInspectionEvent) => void): () => void {
  // XState's session ids repeat from one worker to the next, and the package leaves `id` null against its own types.
  const sessionId = randomUUID();
  const inspector = createInspector(
    { send },
    {
      serialize: (message) => ({
        ...message,
        // The actor's parent only saves memory, and the inspector never hears of it.
        ...(message.type === '@xstate.actor' && { name, parentId: undefined }),
        id: randomUUID(),
        sessionId,
        rootId: sessionId,
      }),
    },
  );
  // Redacted first: the package would serialise a whole context, catalog and all, before its own filters ran.
  const redacted = ({ status, value, context }: SnapshotFrom<WorkloadActor> = actor.getSnapshot()): object => {
    return { status, value, context: redactContext(context) };
  };
  inspector.actor(actor, redacted());
  inspector.snapshot(actor, redacted(), { event: { type: 'usher.attached' } });
  const subscription = actor.system.inspect((inspected) => {
    if (inspected.actorRef !== actor) return;
    if (inspected.type === '@xstate.event') inspector.event(actor, redactEvent(inspected.event));
    // The events that a view raises tell the story, and XState reports them only as steps within that view's.
    if (
      inspected.type === '@xstate.microstep' &&
      inspected.event.type in CAUSES &&
      inspected._transitions.some(({ eventType }) => eventType !== '')
    ) {
      const { type } = inspected.event;
      const event = { type, meaning: CAUSES[type as Cause] };
      inspector.event(actor, event);
      inspector.snapshot(actor, redacted(inspected.snapshot as SnapshotFrom<WorkloadActor>), { event });
    }
    if (inspected.type === '@xstate.snapshot')
      inspector.snapshot(actor, redacted(), { event: redactEvent(inspected.event) });
  });
  return () => subscription.unsubscribe();
}
