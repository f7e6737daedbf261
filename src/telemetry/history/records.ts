/** What the history holds. Format version 1: fields may be added, and none changes its meaning. */
import { z } from 'zod';
import type { Outcome, Write } from '../../../machines/rules/writes.ts';
import { readJson } from '../../util/json.ts';

const time = z.iso.datetime();

const byWorker = {
  v: z.literal(1),
  at: time,
  worker: z.string(),
  /** Tells one process from another of the same name. The first release wrote none. */
  run: z.string().optional(),
};
const common = { ...byWorker, namespace: z.string(), name: z.string(), uid: z.string() };

const transitionSchema = z.object({
  ...common,
  type: z.literal('transition'),
  from: z.string().optional(),
  to: z.string(),
  /** The chart's events that made the move. */
  causes: z.array(z.string()).optional(),
  /** The cause in words, for a state whose name does not give it. */
  why: z.string().optional(),
});

const outcomeSchema = z.object({
  ...common,
  type: z.literal('outcome'),
  check: z.string(),
  attempt: z.int(),
  /** Present for a plan. */
  step: z.int().optional(),
  stepName: z.string().optional(),
  pool: z.string().optional(),
  domain: z.string().optional(),
  /** With the result `NextDomain`: where the step goes on. */
  nextDomain: z.string().optional(),
  provider: z.string().optional(),
  /** The order's name. */
  request: z.string(),
  className: z.string(),
  result: z.string(),
  reason: z.string(),
  message: z.string(),
});

const leftDomainSchema = z.object({ domain: z.string(), orderedAt: time, endedAt: time, reason: z.string() });

/** One for each step, however many domains it orders in. */
const orderSchema = z.object({
  check: z.string(),
  plan: z.string().optional(),
  step: z.int(),
  stepName: z.string(),
  pool: z.string().optional(),
  price: z.number().optional(),
  /** The domain that the step is in, or ended in, and those that it left before. */
  domain: z.string().optional(),
  leftDomains: z.array(leftDomainSchema).optional(),
  orderedAt: time,
  endedAt: time.optional(),
  /** `Ready`, or what usher made of a failure. Absent when the reservation ended first. */
  result: z.string().optional(),
  reason: z.string().optional(),
});

/** From each time until the next. */
const sharesSchema = z.array(z.object({ at: time, share: z.number() }));

/** All that one worker knows of one reservation's wait. Each replaces the last, so none depends on another. */
const waitSchema = z.object({
  ...common,
  type: z.literal('wait'),
  run: z.string(),
  /** With `reservedAt`, tells one reservation from another. */
  evictions: z.int(),
  queue: z.string().optional(),
  clusterQueue: z.string().optional(),
  /** The extended resources of all its pods together. */
  resources: z.record(z.string(), z.number()),
  reservedAt: time,
  /** When all its machines were there. */
  arrivedAt: time.optional(),
  end: z
    .object({
      at: time,
      result: z.enum(['Admitted', 'Evicted', 'Deactivated', 'Finished', 'Deleted']),
      reason: z.string(),
    })
    .optional(),
  /** This worker no longer follows it. */
  handedOver: z.boolean().optional(),
  orders: z.array(orderSchema),
  /** The share of its pods that had a machine. */
  placed: sharesSchema,
  /** From each time until the next, what kept it from ordering, if anything did. */
  delays: z.array(z.object({ at: time, cause: z.enum(['InLine', 'Blocked']).optional() })).optional(),
});

/** The same for the time from that reservation's admission until its end. */
const usageSchema = waitSchema.pick({ evictions: true, clusterQueue: true, resources: true, handedOver: true }).extend({
  ...common,
  run: z.string(),
  type: z.literal('usage'),
  plan: z.string().optional(),
  stepName: z.string(),
  /** Of one accelerator-hour at this step and at the plan's first, when this worker began to follow the job. */
  price: z.number().optional(),
  firstPrice: z.number().optional(),
  admittedAt: time,
  endedAt: time.optional(),
  /** The share of its accelerators whose pods ran. Before the first sample, all are taken to. */
  running: sharesSchema,
});

/** A worker repeats this, so that a report knows when nobody was recording. */
const presenceSchema = z.object({
  ...byWorker,
  type: z.literal('presence'),
  run: z.string(),
  startedAt: time,
  stopped: z.boolean().optional(),
  dropped: z.int(),
});

const recordSchema = z.discriminatedUnion('type', [
  transitionSchema,
  outcomeSchema,
  waitSchema,
  usageSchema,
  presenceSchema,
  // Written only for a Workload that was between two attempts.
  z.object({ ...common, type: z.literal('deleted') }),
]);

export const PRESENCE_MS = 60_000;

export type StoredRecord = z.infer<typeof recordSchema>;
/** A line of a Workload's timeline. */
export type HistoryRecord = Extract<StoredRecord, { type: 'transition' | 'outcome' }>;
export type WaitRecord = z.infer<typeof waitSchema>;
export type UsageRecord = z.infer<typeof usageSchema>;
export type OrderEntry = z.infer<typeof orderSchema>;
export type LeftDomain = z.infer<typeof leftDomainSchema>;
export type PresenceRecord = z.infer<typeof presenceSchema>;

/** Undefined for a malformed record, or one of a later version. */
export function parseRecord(text: string): StoredRecord | undefined {
  return readJson(recordSchema, text);
}

export function outcomesOf(write: Write): readonly Outcome[] {
  if (write.kind === 'status') return write.outcomes;
  return write.kind === 'delete' && write.outcome ? [write.outcome] : [];
}
