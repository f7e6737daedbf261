/** The actor's events, newest first, each with the state that it led to. */
import type { StatelyInspectionEvent } from '@statelyai/inspect';
import type { StateValue } from 'xstate';
import { byId, h, type Child } from './dom.ts';
import { badge, clockTime } from './parts.ts';

const MOST_EVENTS = 300;

function dotted(value: StateValue | undefined): string {
  if (typeof value !== 'object') return value ?? '';
  return Object.entries(value)
    .map(([name, inner]) => `${name}.${dotted(inner)}`)
    .join(' ');
}

function add(message: StatelyInspectionEvent, title: string, after: Child[], body: unknown): void {
  const list = byId('events');
  const summary = h('summary', {}, clockTime(Number(message.createdAt)), ' ', h('b', {}, title), ' ', ...after);
  list.prepend(h('details.event', {}, summary, h('pre', {}, JSON.stringify(body, null, 2))));
  list.children[MOST_EVENTS]?.remove();
}

export function showEvent(message: StatelyInspectionEvent): void {
  if (message.type === '@xstate.actor') add(message, message.name, [], message.snapshot);
  // Each event comes again with the snapshot that follows it.
  if (message.type !== '@xstate.snapshot') return;
  const { value, context } = message.snapshot as {
    value?: Record<string, StateValue>;
    context?: { causes?: string[] };
  };
  const states = [
    badge(dotted(value?.lifecycle)),
    ' ',
    context?.causes?.join(', '),
    ' ',
    h('span.muted', {}, `flush ${dotted(value?.flush)}`),
  ];
  add(message, message.event.type, states, { event: message.event, context });
}
