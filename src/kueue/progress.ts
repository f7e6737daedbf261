/** The annotations on a Workload that hold usher's record and a command from someone on call. Format version 1. */
import { z } from 'zod';
import type { Command, Progress, Strings } from '../../machines/rules/view.ts';
import { readJson } from '../util/json.ts';
import { colocationsSchema } from './stamp.ts';

export const PROGRESS_ANNOTATION = 'kueue-usher.dev/progress';
export const COMMAND_ANNOTATION = 'kueue-usher.dev/command';

const time = z.int().min(0).max(8e15);
/** A century, which keeps every deadline a valid date. */
const span = z.int().min(0).max(3.2e12);

const domainSchema = z.object({
  colocations: colocationsSchema,
  since: time.optional(),
  hadRoom: z.boolean(),
  remaining: z.int().min(0),
  round: z.int().positive(),
  left: z.array(z.string()),
  misled: z.array(z.string()),
});

const progressSchema = z.object({
  v: z.literal(1),
  deactivations: z.int(),
  waitingSince: time.optional(),
  failures: z.record(z.string(), z.object({ count: z.int().min(1).max(1e9), evictions: z.int() })).optional(),
  steps: z
    .record(
      z.string(),
      z.object({
        evictions: z.int(),
        assignment: z.string(),
        attempt: z.int(),
        step: z.int().positive(),
        previous: z.object({ reason: z.string(), message: z.string() }).optional(),
        since: time.optional(),
        refused: z.boolean().optional(),
        skipped: z.boolean().optional(),
        extendedMs: span.optional(),
        domain: domainSchema.optional(),
        ended: z.object({ reason: z.string(), message: z.string(), inDomain: z.boolean().optional() }).optional(),
      }),
    )
    .optional(),
  backoffEnded: z.int().optional(),
  reply: z.object({ id: z.string(), done: z.boolean(), message: z.string() }).optional(),
});

const commandSchema = z.object({
  v: z.literal(1),
  id: z.string().max(64),
  verb: z.enum(['skip', 'extend', 'retry']),
  by: z.object({ text: z.string().max(32), milliseconds: span.max(3.2e10) }).optional(),
  expiresAt: time,
});

export function readProgress(annotations: Strings = {}): Progress | undefined {
  return readJson(progressSchema, annotations[PROGRESS_ANNOTATION]);
}

export function readCommand(annotations: Strings = {}): Command | undefined {
  return readJson(commandSchema, annotations[COMMAND_ANNOTATION]);
}

/** A step or a domain that is recorded for the first time starts `now`. */
export function progressText(progress: Progress, now: number): string {
  const started = <T extends { since?: number }>(record: T): T => ({
    ...record,
    since: record.since ?? Math.round(now),
  });
  const steps = Object.entries(progress.steps ?? {}).map(([check, step]) => [
    check,
    { ...started(step), domain: step.domain && started(step.domain) },
  ]);
  return JSON.stringify({ v: 1, ...progress, steps: steps.length > 0 ? Object.fromEntries(steps) : undefined });
}

export function commandText(command: Command): string {
  return JSON.stringify({ v: 1, ...command });
}
