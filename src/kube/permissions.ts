/** Rights, as RBAC grants them. */
import type { Verb } from './client.ts';
import type { Resource } from './resources.ts';

export interface Permission {
  readonly verb: Verb;
  readonly resource: Resource;
  readonly subresource?: string;
  /** Without it, in every namespace. */
  readonly namespace?: string;
}

export function may(resource: Resource, ...verbs: Verb[]): Permission[] {
  return verbs.map((verb) => ({ verb, resource }));
}

export function mayFollow(...resources: Resource[]): Permission[] {
  return resources.flatMap((resource) => may(resource, 'list', 'watch'));
}
