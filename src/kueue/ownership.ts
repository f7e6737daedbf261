/** Reading `managedFields`. An apply drops what its manager alone owns and leaves out, so usher must know what that is. */
import type { FieldSet, Metadata } from '../kube/resources.ts';

type Json = Record<string, unknown>;

export function fieldManagerFor(controllerName: string): string {
  return controllerName.slice(0, 128);
}

/** The part of `value` that `fields` names, at its present values. */
export function extract(value: unknown, fields: FieldSet): unknown {
  const children = Object.entries(fields).filter(([key]) => key !== '.');
  if (children.length === 0) return '.' in fields ? undefined : value;
  if (Array.isArray(value)) {
    return (value as Json[]).flatMap((item) => {
      for (const [key, child = {}] of children) {
        const identity = JSON.parse(key.slice(2)) as Json;
        if (!Object.entries(identity).every(([name, part]) => item[name] === part)) continue;
        return Object.assign(identity, extract(item, { '.': {}, ...child }));
      }
      return [];
    });
  }
  const present = children.flatMap(([key, child = {}]): [string, unknown][] => {
    const part = extract((value as Json | undefined)?.[key.slice(2)], child);
    return part === undefined ? [] : [[key.slice(2), part]];
  });
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}

export class StatusOwners {
  /** What our applies own. Our merge patches own fields too, but no apply can drop those. */
  readonly applied?: FieldSet;
  readonly appliedAt?: number;
  readonly #ours: FieldSet[] = [];
  readonly #all: FieldSet[] = [];

  constructor({ managedFields = [] }: Metadata, manager: string) {
    for (const entry of managedFields) {
      const fields = entry.fieldsV1?.['f:status'];
      if (!fields) continue;
      this.#all.push(fields);
      if (entry.manager !== manager) continue;
      this.#ours.push(fields);
      if (entry.operation !== 'Apply') continue;
      this.applied = fields;
      this.appliedAt = entry.time === undefined ? undefined : Date.parse(entry.time);
    }
  }

  owns(...path: string[]): boolean {
    return this.#ours.some((fields) => has(fields, path));
  }

  /** Whether leaving it out of an apply removes it. */
  canDrop(...path: string[]): boolean {
    return this.#all.every((fields) => has(fields, path) === (fields === this.applied));
  }
}

function has(fields: FieldSet, path: string[]): boolean {
  return path.reduce<FieldSet | undefined>((set, key) => set?.[key], fields) !== undefined;
}
