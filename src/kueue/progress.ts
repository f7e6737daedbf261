/** The annotations on a Workload that hold usher's record and a command from someone on call. Format version 1. */
import { z } from 'zod';
import { MOST_NODES } from '../../machines/rules/losses.ts';
import { CANNOT_ORDER } from '../../machines/rules/steps.ts';
import { cut } from '../../machines/rules/text.ts';
import type { Command, Progress, Strings } from '../../machines/rules/view.ts';
import { readJson } from '../util/json.ts';
import { colocationsSchema } from './stamp.ts';
import { steeringSchema } from './steering.ts';

export const PROGRESS_ANNOTATION = 'kueue-usher.dev/progress';
export const COMMAND_ANNOTATION = 'kueue-usher.dev/command';

const time = z.int().min(0).max(8e15);
/** A century, which keeps every deadline a valid date. */
const span = z.int().min(0).max(3.2e12);
/** A tenant can write the annotation, and its words reach messages, `explain` and the history. */
const words = (bytes: number): z.ZodType<string> =>
  z.string().transform((text) => cut(text, bytes).replace(/\p{Cc}/gu, ' '));
const first = <T>(most: number, item: z.ZodType<T>): z.ZodType<T[]> =>
  z.array(item).transform((all) => all.slice(0, most));
const ending = z.object({ reason: words(128), message: words(512) });
const position = {
  evictions: z.int(),
  assignment: z.string(),
  attempt: z.int(),
  step: z.int().positive(),
  name: words(253).optional(),
  earlier: first(64, words(253)).optional(),
};

const transferSchema = z.object({
  ...position,
  previous: ending.optional(),
  message: words(1_024),
  afterLoss: z.boolean().optional(),
  steering: steeringSchema.optional(),
  pauseMs: span,
  until: time.optional(),
  repeats: z.int().min(0),
});

const runSchema = z.object({
  evictions: z.int(),
  step: z.int().positive(),
  nodes: first(MOST_NODES, words(253)),
  counted: first(MOST_NODES, words(253)),
  succeeded: z.int().min(0),
  lost: first(MOST_NODES, words(253)),
  lostAt: time.optional(),
  losses: first(8, z.int().min(0)),
});

const domainSchema = z.object({
  colocations: colocationsSchema,
  since: time.optional(),
  hadRoom: z.boolean(),
  remaining: z.int().min(0),
  round: z.int().positive(),
  left: first(512, words(400)),
  misled: first(512, words(400)),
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
        ...position,
        previous: ending.optional(),
        since: time.optional(),
        refused: z.boolean().optional(),
        skipped: z.boolean().optional(),
        skipTo: z.int().positive().optional(),
        lastSkipped: z.int().positive().optional(),
        freeNodes: z.object({ step: z.int().positive(), failed: z.boolean().optional() }).optional(),
        extendedMs: span.optional(),
        domain: domainSchema.optional(),
        // usher records only these two reasons, and the report makes a row of each that it meets.
        ended: ending
          .extend({ reason: z.enum(['Timeout', CANNOT_ORDER]).catch(CANNOT_ORDER), inDomain: z.boolean().optional() })
          .optional(),
      }),
    )
    .optional(),
  transfers: z.record(z.string(), transferSchema).optional(),
  transferred: z.array(z.string()).optional(),
  runs: z.record(z.string(), runSchema).optional(),
  backoffEnded: z.int().optional(),
  reply: z.object({ id: z.string(), done: z.boolean(), message: words(1_024) }).optional(),
});

const commandSchema = z.object({
  v: z.literal(1),
  id: z.string().max(64),
  verb: z.enum(['skip', 'extend', 'retry']),
  by: z.object({ text: z.string().max(32), milliseconds: span.max(3.2e10) }).optional(),
  to: words(253).optional(),
  expiresAt: time,
});

export function readProgress(annotations: Strings = {}): Progress | undefined {
  return readJson(progressSchema, annotations[PROGRESS_ANNOTATION]);
}

export function readCommand(annotations: Strings = {}): Command | undefined {
  return readJson(commandSchema, annotations[COMMAND_ANNOTATION]);
}

/** A step, a domain or a loss that is recorded for the first time starts `now`. */
export function progressText(progress: Progress, now: number): string {
  const started = <T extends { since?: number }>(record: T): T => ({
    ...record,
    since: record.since ?? Math.round(now),
  });
  const steps = Object.entries(progress.steps ?? {}).map(([check, step]) => [
    check,
    { ...started(step), domain: step.domain && started(step.domain) },
  ]);
  const runs = Object.entries(progress.runs ?? {}).map(([check, run]) => [
    check,
    { ...run, lostAt: run.lostAt ?? (run.lost.length > 0 ? Math.round(now) : undefined) },
  ]);
  const unlessEmpty = (entries: unknown[][]): object | undefined =>
    entries.length > 0 ? Object.fromEntries(entries) : undefined;
  return JSON.stringify({ v: 1, ...progress, steps: unlessEmpty(steps), runs: unlessEmpty(runs) });
}

export function commandText(command: Command): string {
  return JSON.stringify({ v: 1, ...command });
}
