import { CannotOrder } from '../refusal.ts';

/** The pod needs something that a placeholder cannot have, so a bound placeholder would prove nothing. */
export class CannotStandIn extends CannotOrder {
  constructor(podSet: string, field: string, reason: string, inDomain?: boolean) {
    super(`a placeholder cannot stand for ${field} of pod set "${podSet}": ${reason}`, inDomain);
  }
}
