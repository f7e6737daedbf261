/** The annotation that says what a request or template was made for. Format version 1. */
import { z } from 'zod';
import type { Stamp } from '../../machines/rules/view.ts';
import type { Metadata } from '../kube/resources.ts';
import { sharedShape, sharedText } from './sharing.ts';

export const STAMP_ANNOTATION = 'kueue-usher.dev/stamp';
/** A digest of a template's content, so that one that is already there need not be compared field by field. */
export const CONTENT_ANNOTATION = 'kueue-usher.dev/content';
export const MANAGED_LABELS = { 'kueue.x-k8s.io/managed': 'true' };

const stampSchema = z.object({
  v: z.literal(1),
  controller: z.string(),
  name: z.string(),
  workload: z.string(),
  workloadUid: z.string(),
  check: z.string(),
  evictions: z.int(),
  assignment: z.string(),
  attempt: z.int().positive(),
  step: z.int().positive(),
  podSets: z.array(z.string()),
  previous: z.object({ reason: z.string(), message: z.string() }).optional(),
});

export function stampAnnotation(stamp: Stamp, controller: string, name: string): Record<string, string> {
  return { [STAMP_ANNOTATION]: JSON.stringify({ v: 1, controller, name, ...stamp }) };
}

/** Undefined for what is not ours: unstamped, another controller's, or a copy under another name. */
export function readStamp(metadata: Metadata, controller: string): Stamp | undefined {
  const text = metadata.annotations?.[STAMP_ANNOTATION];
  if (text === undefined) return undefined;
  try {
    const read = stampSchema.parse(JSON.parse(text));
    if (read.controller !== controller || read.name !== metadata.name) return undefined;
    return {
      workload: sharedText(read.workload),
      workloadUid: sharedText(read.workloadUid),
      check: sharedText(read.check),
      evictions: read.evictions,
      assignment: sharedText(read.assignment),
      attempt: read.attempt,
      step: read.step,
      podSets: sharedShape(read.podSets),
      previous: read.previous,
    };
  } catch {
    return undefined;
  }
}
