/** The autoscaler's API, as far as usher uses it. */
import type { Strings } from '../../../machines/rules/view.ts';
import { may } from '../../kube/permissions.ts';
import type { KubeObject, Resource } from '../../kube/resources.ts';
import type { RawCondition } from '../../kueue/objects.ts';

export const REQUESTS: Resource = {
  apiVersion: 'autoscaling.x-k8s.io/v1',
  kind: 'ProvisioningRequest',
  plural: 'provisioningrequests',
  cure: 'use provider: Placeholders, as `usher init` does, or if the autoscaler is cluster-autoscaler 1.31.1 or later, install its ProvisioningRequest CRD',
};

export const REQUEST_PERMISSIONS = may(REQUESTS, 'get', 'list', 'watch', 'create', 'delete');

export interface ProvisioningRequest extends KubeObject {
  spec: {
    provisioningClassName: string;
    parameters?: Strings;
    podSets: { count: number; podTemplateRef: { name: string } }[];
  };
  status?: { conditions?: RawCondition[]; provisioningClassDetails?: Strings };
}
