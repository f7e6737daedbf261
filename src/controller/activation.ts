/** Keeps the `Active` condition of our AdmissionChecks. Kueue stops a ClusterQueue while one is not active. */
import type { Logger } from 'pino';
import { cut, timestamp } from '../../machines/rules/text.ts';
import type { CheckSettings } from '../../machines/rules/view.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { ADMISSION_CHECKS, type KubeObject } from '../kube/resources.ts';
import { conditionOf, type AdmissionCheck, type RawCondition } from '../kueue/objects.ts';
import type { LiveReads } from '../store/live.ts';
import type { Store } from '../store/store.ts';
import { messageOf } from '../util/errors.ts';
import { WorkQueue } from '../util/work-queue.ts';

type WithConditions = KubeObject & { status?: { conditions?: RawCondition[] } };

/** The condition that says whether there is a `problem`. Undefined when the object has it already. */
export function conditionFor(
  object: WithConditions,
  type: string,
  problem: string | undefined,
  words: { good: string; bad: string; message: string },
  now: number,
): RawCondition | undefined {
  const wanted = {
    type,
    ...(problem === undefined
      ? ({ status: 'True', reason: words.good, message: cut(words.message) } as const)
      : ({ status: 'False', reason: words.bad, message: cut(problem) } as const)),
    observedGeneration: object.metadata.generation,
  };
  const present = conditionOf(object, type);
  const fields = ['status', 'reason', 'message', 'observedGeneration'] as const;
  if (fields.every((field) => present?.[field] === wanted[field])) return undefined;
  return {
    ...wanted,
    lastTransitionTime: present?.status === wanted.status ? present.lastTransitionTime : timestamp(now),
  };
}

/** What the cluster lacks for single steps. */
export function warningsOf({ steps }: CheckSettings): string {
  return steps
    .flatMap(({ warning }, index) => (warning ? `step ${index + 1} cannot order: ${warning}` : []))
    .join('; ');
}

/** Undefined when there is nothing to write. What cannot be read may be sound, and must not stop a queue. */
export function activeConditionFor(check: AdmissionCheck, settings: CheckSettings, now = 0): RawCondition | undefined {
  if (settings.unreadable && conditionOf(check, 'Active')) return undefined;
  const warnings = warningsOf(settings);
  const message = `The admission check is active${warnings && `, but ${warnings}`}`;
  return conditionFor(check, 'Active', settings.problem, { good: 'Active', bad: 'BadParametersRef', message }, now);
}

export class Activation {
  #isMine: (name: string) => boolean = () => false;
  readonly #queue = new WorkQueue((name: string) => this.#sync(name), {
    first: 500,
    longest: 30_000,
    onFailure: (check, error) => this.log.warn({ check, cause: messageOf(error) }, 'cannot write the Active condition'),
  });
  /** The resourceVersion that each check had when it was last written, which a second write could only conflict on. */
  readonly #spent = new Map<string, string>();

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly live: LiveReads,
    private readonly log: Logger,
  ) {
    store.on('catalog', () => this.#wake());
  }

  assign(isMine: (name: string) => boolean): void {
    this.#isMine = isMine;
    this.#wake();
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  #wake(): void {
    for (const name of this.store.catalog.checks.keys()) this.#queue.add(name);
  }

  async #sync(name: string): Promise<void> {
    const check = this.store.objects.checks.get(name);
    const settings = this.store.catalog.checks.get(name);
    if (!check || !settings || !this.#isMine(name)) return;
    const { uid, resourceVersion } = check.metadata;
    const condition = activeConditionFor(check, settings, this.client.now());
    if (!condition || this.#spent.get(name) === resourceVersion) return;
    // The watch of configs may only be behind the watch of checks, and that must not stop a queue.
    if (settings.problem !== undefined && (await this.live.catalog()).checks.get(name)?.problem !== settings.problem)
      return;
    const object = { metadata: { name, uid, resourceVersion }, status: { conditions: [condition] } };
    await this.client
      .apply(ADMISSION_CHECKS, object, this.store.fieldManager, { subresource: 'status' })
      .catch((error: unknown) => {
        if (!hasCode(error, 404, 409)) throw error;
      });
    this.#spent.set(name, resourceVersion);
  }
}
