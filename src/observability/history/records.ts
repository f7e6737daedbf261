/** What the history holds. Format version 1: fields may be added, and none changes its meaning. */
import { z } from 'zod';
import type { Outcome, Write } from '../../../machines/rules/writes.ts';

const common = {
  v: z.literal(1),
  at: z.iso.datetime(),
  worker: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
};

const recordSchema = z.discriminatedUnion('type', [
  z.object({ ...common, type: z.literal('transition'), from: z.string().optional(), to: z.string() }),
  z.object({
    ...common,
    type: z.literal('outcome'),
    check: z.string(),
    attempt: z.int(),
    /** Present for a plan. */
    step: z.int().optional(),
    request: z.string(),
    className: z.string(),
    result: z.string(),
    reason: z.string(),
    message: z.string(),
  }),
]);

export type HistoryRecord = z.infer<typeof recordSchema>;

/** Undefined for a malformed record, or one of a later version. */
export function parseRecord(text: string): HistoryRecord | undefined {
  try {
    return recordSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function outcomesOf(write: Write): readonly Outcome[] {
  if (write.kind === 'status') return write.outcomes;
  return write.kind === 'delete' && write.outcome ? [write.outcome] : [];
}
