/** Adds up the spells in which something holds. */
export class Spells {
  total = 0;
  longest = 0;
  #since?: number;

  note(holds: boolean, now: number) {
    const spell = now - (this.#since ?? now);
    this.longest = Math.max(this.longest, spell);
    if (!holds) this.total += spell;
    this.#since = holds ? (this.#since ?? now) : undefined;
  }
}
