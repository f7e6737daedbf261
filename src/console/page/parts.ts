/** Small pieces that several panes use. */
import { TONES, type Tone } from '../../commands/explain/phrases.ts';
import { h } from './dom.ts';

export function toneOf(state: string): Tone {
  return (TONES as Readonly<Record<string, Tone>>)[state] ?? 'idle';
}

export function badge(state: string): HTMLElement {
  return h(`span.badge.${toneOf(state)}`, {}, state);
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** The time of day in the browser's zone. */
export function clockTime(at: number): HTMLElement {
  const time = new Date(at);
  return h('time.muted', { datetime: time.toISOString(), title: time.toISOString() }, time.toLocaleTimeString('en-GB'));
}
