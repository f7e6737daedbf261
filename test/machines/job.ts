/** One job on a plan, for tests that tell its story on a simulated clock. */
import { expect } from 'vitest';
import type { CheckSettings, Room, Step, WorkloadView } from '../../machines/index.ts';
import { Model } from './model.ts';
import { Rig } from './rig.ts';

export const plan = (...steps: Step[]): CheckSettings => ({ plan: 'gpus', steps, onFailure: [] });
export const node = (zone: string, main = 1, more: Partial<Room> = {}): Room => ({
  labels: { zone },
  fits: { main },
  used: false,
  ...more,
});

/** A job of two pods that has quota. After each move its actor makes all its writes. */
export class Job {
  readonly model: Model;
  rig!: Rig;

  constructor(settings: CheckSettings, rooms: Room[] = [], change: Partial<WorkloadView> = {}) {
    this.model = new Model('self', { prov: settings });
    this.model.rooms = rooms;
    this.model.edit(change);
    this.model.reserve();
  }

  /** Also after a failover. */
  async start() {
    this.rig = new Rig(this.model);
    await this.rig.settle();
    return this;
  }

  /** The step and the domains of its one order, such as `spot a`. */
  get order() {
    const [order, second] = this.model.view.orders!;
    expect(second).toBeUndefined();
    const values = order?.terms.domains?.flatMap((each) => each.values.map((value) => value ?? 'any')) ?? [];
    return [order?.terms.name, ...values].join(' ');
  }

  get settings() {
    return this.model.view.catalog.checks.get('prov')!;
  }

  get cooling() {
    return this.settings.steps[0]!.coolDown!.failures.map(({ domain, triedBy }) => [domain, triedBy].join(' ').trim());
  }

  async after(move: (model: Model) => unknown) {
    move(this.model);
    await this.rig.settle();
    return this.order;
  }

  /** No view is sent unless the actor's own timer has made it want a write. */
  async wait(milliseconds: number) {
    this.rig.advance(milliseconds);
    if (this.rig.snapshot.value.flush === 'writing') await this.rig.settle();
    return this.order;
  }

  refused(shortIn?: string) {
    return this.after((model) => model.runShort(shortIn));
  }

  /** Another job like it, that comes now and knows what the plan has learned. */
  next(uid: string, rooms: Room[] = []) {
    const job = new Job(this.settings, rooms, { uid });
    job.model.now = this.model.now;
    return job;
  }
}

export const started = (...how: ConstructorParameters<typeof Job>) => new Job(...how).start();
