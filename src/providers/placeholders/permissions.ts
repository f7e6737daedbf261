/** What a worker must be allowed, to place placeholders. */
import { may, mayFollow, type Permission } from '../../kube/permissions.ts';
import { CLAIMS, CORE_EVENTS, NODES, PODS, VOLUMES } from '../../kube/resources.ts';
import type { ProviderPermissions } from '../provider.ts';
import { DEFAULT_SETTINGS, PLACEHOLDERS, type PlaceholderSettings } from './settings.ts';

export function placeholderPermissions(settings: Partial<PlaceholderSettings>): ProviderPermissions {
  const { placeholderNamespace: namespace = DEFAULT_SETTINGS.placeholderNamespace } = settings;
  const inNamespace: Permission[] = [
    ...may(PODS, 'get', 'list', 'watch', 'create', 'delete', 'deletecollection'),
    ...mayFollow(CORE_EVENTS),
  ];
  return {
    provider: PLACEHOLDERS,
    permissions: [
      ...mayFollow(NODES),
      ...may(CLAIMS, 'get'),
      ...may(VOLUMES, 'get'),
      ...inNamespace.map((permission) => ({ ...permission, namespace })),
    ],
    optIn: 'Set placeholders.enabled in the chart, or apply deploy/ and deploy/placeholders',
  };
}
