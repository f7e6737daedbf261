/** The pod needs something that a placeholder cannot have, so a bound placeholder would prove nothing. */
export class CannotStandIn extends Error {
  constructor(
    readonly podSet: string,
    readonly field: string,
    reason: string,
  ) {
    super(`a placeholder cannot stand for ${field} of pod set "${podSet}": ${reason}`);
  }
}
