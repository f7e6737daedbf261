/** What the stories share. */
import type { Facts } from '../../../machines/rules/facts.ts';
import type { Advice, CheckReport, PodsReport } from './explanation.ts';

export interface Scene {
  readonly facts: Facts;
  readonly checks: readonly CheckReport[];
  readonly queue?: string;
  readonly pods?: PodsReport;
  /** Whether the view has every order that there is. */
  readonly seesOrders: boolean;
}

export const WORKER_RUNNING: Advice = {
  text: 'This should take a moment. If it lasts, ask an administrator whether usher and Kueue are running.',
};

export function because(statement: string, cause?: string): string {
  return cause ? `${statement}: ${cause}` : `${statement}.`;
}

/** People paste these into a shell, so a name that is not a Kubernetes name is left out. */
export function kubectl({ view: { workload } }: Facts, verb: string, name = workload.name): string | undefined {
  return /^[a-z0-9][a-z0-9.-]*$/.test(name) ? `kubectl ${verb} ${name} -n ${workload.namespace}` : undefined;
}

export function setActive(facts: Facts, active: boolean): string {
  return `${kubectl(facts, 'patch workload')} --type merge -p '{"spec":{"active":${active}}}'`;
}
