/** The wire values that users' alerts match on, and the limits that outside text must fit. */
import type { CheckState, Colocation, Strings } from './view.ts';

export const MESSAGE_BYTES = 32_768;
export const EVENT_BYTES = 1_024;

export const NOT_NEEDED = 'the provisioning request is not needed';
export const NOT_ACTIVE = 'the check is not active';
export const RESERVATION_LOST = 'the quota reservation was lost';
/** The one reason that rules get for an autoscaler's refusal, whichever autoscaler it is. */
export const NO_CAPACITY = 'NoCapacity';
export const MAX_WAIT_ANNOTATION = 'provreq.kueue.x-k8s.io/usher-max-wait';

const encoder = new TextEncoder();

/** Cuts to a number of UTF-8 bytes, at a character boundary. */
export function cut(text: string, bytes: number = MESSAGE_BYTES): string {
  const fits = text.length * 3 <= bytes;
  return (fits ? text : text.slice(0, encoder.encodeInto(text, new Uint8Array(bytes)).read)).toWellFormed();
}

export function resetMessage(previous: CheckState): string {
  return `Reset to Pending after eviction. Previously: ${previous}`;
}

export function refusalMessage(kind: string, name: string, cause: string): string {
  return cut(`Error creating ${kind} "${name}": ${cause}`);
}

/** For what must not be shown or logged: a server's refusal can quote a pod's environment. */
export function isRefusal(message: string): boolean {
  return message.startsWith('Error creating ');
}

export function listChecks(state: CheckState, checks: readonly { name: string; message: string }[]): string {
  const items = checks.map(({ name, message }) => (message ? `"${name}" (${message})` : `"${name}"`)).sort();
  return `AdmissionCheck${items.length > 1 ? 's' : ''} in ${state} state: ${items.join('; ')}`;
}

/** RFC 3339 in whole seconds, as Kubernetes stores it. */
export function timestamp(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}

export function isLabelValue(value: string): boolean {
  return value.length <= 63 && /^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$/.test(value);
}

/** As kubectl takes it: `pool=spot,zone=b`. */
export function selectorText(selector: Strings = {}): string {
  return Object.entries(selector)
    .map(([label, value]) => `${label}=${value}`)
    .sort()
    .join();
}

export function domainName(key: string, value: string | null): string {
  return value === null ? `any one ${key}` : `${key}=${value}`;
}

/**
 * The domain that an order is known by: the one that it is `shortIn`, or else its first. Undefined if the autoscaler
 * had a choice, since the order's fate then speaks for the whole step.
 */
export function leadingDomain(colocations: readonly Colocation[] = [], shortIn?: string): string | undefined {
  const key = colocations[0]?.key ?? '';
  const values = colocations.flatMap((each) => (each.key === key ? each.values : []));
  const names = values.includes(null) ? [] : values.map((value) => domainName(key, value));
  return names.find((name) => name === shortIn) ?? names[0];
}

const MOST_DOMAINS_NAMED = 4;

/** Undefined for an order that is held to no domain. */
export function domainsText(colocations: readonly Colocation[] = []): string | undefined {
  const names = [...new Set(colocations.flatMap(({ key, values }) => values.map((value) => domainName(key, value))))];
  const more = names.length > MOST_DOMAINS_NAMED ? ` and ${names.length - MOST_DOMAINS_NAMED} more` : '';
  return names.slice(0, MOST_DOMAINS_NAMED).join() + more || undefined;
}

const MOST_NODES_NAMED = 3;

export function nodesText(nodes: readonly string[]): string {
  const more = nodes.length > MOST_NODES_NAMED ? ` and ${nodes.length - MOST_NODES_NAMED} more` : '';
  return `node${nodes.length === 1 ? '' : 's'} ${nodes.slice(0, MOST_NODES_NAMED).join(', ')}${more}`;
}

export function maxWaitMessage({ text, milliseconds }: { text: string; milliseconds?: number }): string {
  return milliseconds === undefined
    ? `the annotation ${MAX_WAIT_ANNOTATION} is "${cut(text, 64)}", and must be a duration such as 90m or 2h`
    : `no machines within ${text}, the limit that ${MAX_WAIT_ANNOTATION} sets`;
}

/** The two largest units, as kubectl prints an age: `45s`, `3m20s`, `2d5h`. */
export function formatDuration(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const amounts = [
    Math.floor(seconds / 86_400),
    Math.floor(seconds / 3_600) % 24,
    Math.floor(seconds / 60) % 60,
    seconds % 60,
  ];
  const first = amounts.findIndex((amount) => amount > 0);
  if (first < 0) return '0s';
  return [first, first + 1].map((index) => (amounts[index] ? `${amounts[index]}${'dhms'.charAt(index)}` : '')).join('');
}
