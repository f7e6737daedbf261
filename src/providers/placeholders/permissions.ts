/** What a worker must be allowed, to place placeholders. */
import { may, mayFollow, type Permission } from '../../kube/permissions.ts';
import * as kinds from '../../kube/resources.ts';
import type { ProviderPermissions } from '../provider.ts';
import { PLACEHOLDERS, DEFAULT_SETTINGS, type PlaceholderSettings } from './settings.ts';

export function placeholderPermissions(settings: Partial<PlaceholderSettings>): ProviderPermissions {
  const { placeholderNamespace: namespace } = { ...DEFAULT_SETTINGS, ...settings };
  const inNamespace = (...permissions: Permission[][]): Permission[] =>
    permissions.flat().map((each) => ({ ...each, namespace }));
  return {
    provider: PLACEHOLDERS,
    permissions: [
      ...mayFollow(kinds.NODES),
      ...may(kinds.CLAIMS, 'get'),
      ...may(kinds.VOLUMES, 'get'),
      ...inNamespace(
        may(kinds.PODS, 'get', 'list', 'watch', 'create', 'delete', 'deletecollection'),
        mayFollow(kinds.CORE_EVENTS),
      ),
    ],
    improving: [
      ...mayFollow(kinds.PODS),
      ...may(kinds.STORAGE_CLASSES, 'get', 'list'),
      ...[kinds.STATEFUL_SETS, kinds.DEVICE_CLAIMS, kinds.DEVICE_CLAIM_TEMPLATES].flatMap((resource) =>
        may(resource, 'get'),
      ),
      ...inNamespace(
        may(kinds.BUDGETS, 'list', 'watch', 'create', 'delete', 'deletecollection'),
        may(kinds.JOBS, 'get', 'list', 'watch', 'create', 'patch'),
        may(kinds.DEVICE_CLAIM_TEMPLATES, 'create', 'deletecollection'),
      ),
    ],
    optIn: 'Set placeholders.enabled in the chart, or apply deploy/ and deploy/placeholders',
  };
}
