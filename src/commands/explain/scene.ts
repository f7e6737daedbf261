/** What the stories share. */
import type { Facts } from '../../../machines/rules/facts.ts';
import type { CheckReport, PodsReport } from './explanation.ts';

export interface Scene {
  readonly facts: Facts;
  readonly checks: readonly CheckReport[];
  readonly queue?: string;
  readonly pods?: PodsReport;
  /** Whether the view has every order that there is. */
  readonly seesOrders: boolean;
}

export function because(statement: string, cause?: string): string {
  return cause ? `${statement}: ${cause}` : `${statement}.`;
}
