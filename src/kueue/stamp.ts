/** The annotation that says what an order or template was made for. Format version 1, to which fields may be added. */
import { z } from 'zod';
import type { Stamp } from '../../machines/rules/view.ts';
import type { Metadata } from '../kube/resources.ts';
import { readJson } from '../util/json.ts';
import { shared, sharedShape, sharedText, sharedWord } from '../util/sharing.ts';

export const STAMP_ANNOTATION = 'kueue-usher.dev/stamp';
/** Workers of version 0.1 compare it, in a rolling upgrade. It proves nothing, since a tenant can write it. */
export const CONTENT_ANNOTATION = 'kueue-usher.dev/content';
export const MANAGED_LABELS = { 'kueue.x-k8s.io/managed': 'true' };

const strings = z.record(z.string(), z.string());
const text = z.string().optional();
const names = z.array(z.string()).optional();
export const colocationsSchema = z.array(
  z.object({
    key: z.string(),
    podSets: z.array(z.string()),
    values: z.array(z.string().nullable()),
    exclusive: z.boolean().optional(),
    avoids: names,
  }),
);
const termsSchema = z.object({
  providers: z.array(z.string()).min(1),
  className: z.string(),
  parameters: strings,
  shaping: z
    .object({
      nodeSelector: strings.optional(),
      tolerations: z
        .array(
          z.object({ key: text, operator: text, value: text, effect: text, tolerationSeconds: z.int().optional() }),
        )
        .optional(),
      sameDomain: z.object({ key: z.string(), values: names, per: z.enum(['Job', 'Slice']).optional() }).optional(),
      add: z.object({ resources: z.record(z.string(), z.union([z.string(), z.number()])).optional() }).optional(),
      omit: z.object({ resources: names, volumes: z.boolean().optional(), deviceClasses: names }).optional(),
      allow: z.object({ deviceClasses: names, schedulers: names }).optional(),
      podSets: z.literal('Largest').optional(),
    })
    .optional(),
  domains: colocationsSchema.optional(),
  name: text,
  earlier: names,
  detailLabels: strings.optional(),
  retryStrategy: z
    .object({ backoffLimitCount: z.int(), backoffBaseSeconds: z.int(), backoffMaxSeconds: z.int() })
    .optional(),
  flavors: z.record(z.string(), z.array(z.string())).optional(),
});
const sharedTerms = shared((terms: unknown) => termsSchema.parse(terms));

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
  terms: z.unknown().transform(sharedTerms).optional(),
});

/** `more` is for a provider whose objects are not in the Workload's namespace. */
export function stampAnnotation(stamp: Stamp, controller: string, name: string, more?: object): Record<string, string> {
  return { [STAMP_ANNOTATION]: JSON.stringify({ v: 1, controller, name, ...stamp, ...more }) };
}

/** Undefined for what is not ours: unstamped, another controller's, or a copy under another name. */
export function readStamp(metadata: Metadata, controller: string): Stamp | undefined {
  const read = readJson(stampSchema, metadata.annotations?.[STAMP_ANNOTATION]);
  if (read?.controller !== controller || read.name !== metadata.name) return undefined;
  return {
    workload: sharedText(read.workload),
    workloadUid: sharedText(read.workloadUid),
    check: sharedWord(read.check),
    evictions: read.evictions,
    assignment: sharedWord(read.assignment),
    attempt: read.attempt,
    step: read.step,
    podSets: sharedShape(read.podSets),
    previous: read.previous,
    terms: read.terms,
  };
}
