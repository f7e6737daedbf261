/** The time at which something is worked out. It remembers the first moment at which the result could differ. */
export class Alarm {
  at = Infinity;

  constructor(readonly now: number) {}

  hasPassed(time: number): boolean {
    if (time > this.now) this.at = Math.min(this.at, time);
    return time <= this.now;
  }
}
