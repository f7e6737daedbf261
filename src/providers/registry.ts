/** The one place that names the providers. */
import type { PlanStep } from '../kueue/objects.ts';
import type { OrderNamedBy } from '../kueue/pod-source.ts';
import { PLACED_ANNOTATION } from './placeholders/labels.ts';
import { placeholderPermissions } from './placeholders/permissions.ts';
import { Placeholders } from './placeholders/provider.ts';
import { PLACEHOLDERS, PLACEHOLDER_FLAGS, type PlaceholderSettings } from './placeholders/settings.ts';
import type { Provider, ProviderFlag, ProviderPermissions, Surroundings } from './provider.ts';
import { REQUEST_PERMISSIONS } from './provisioning-request/api.ts';
import { CONSUME_ANNOTATION, PROVISIONING_REQUEST } from './provisioning-request/order.ts';
import { ProvisioningRequests } from './provisioning-request/provider.ts';

/** Named as their flags are. */
export type ProviderSettings = Partial<PlaceholderSettings>;

export const PROVIDER_FLAGS: readonly ProviderFlag[] = [...PLACEHOLDER_FLAGS];

export function createProviders(surroundings: Surroundings, settings: ProviderSettings): Provider[] {
  return [new ProvisioningRequests(surroundings), new Placeholders(surroundings, settings)];
}

export function providerPermissions(settings: ProviderSettings): ProviderPermissions[] {
  return [{ provider: PROVISIONING_REQUEST, permissions: REQUEST_PERMISSIONS }, placeholderPermissions(settings)];
}

/** The providers of a step, in sequence. With `readyWhen: Placed`, placeholders prove that the machines have come. */
export function providersOf({ provider = PROVISIONING_REQUEST, readyWhen }: PlanStep): string[] {
  return readyWhen === 'Placed' && provider !== PLACEHOLDERS ? [provider, PLACEHOLDERS] : [provider];
}

export function provesByPlacing(provider: string): boolean {
  return provider === PLACEHOLDERS;
}

export const orderNamedBy: OrderNamedBy = ({ [CONSUME_ANNOTATION]: request, [PLACED_ANNOTATION]: gang } = {}) => ({
  consumes: request ?? gang,
  placed: gang !== undefined,
});
