/** A ValidatingAdmissionPolicy that refuses the user `usher` its writes in one namespace. */
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { LOCAL_QUEUES } from '../../src/kube/resources.ts';
import { localQueue } from './builders.ts';
import { waitFor } from './wait.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const POLICIES = { apiVersion, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' };
const BINDINGS = { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', plural: 'validatingadmissionpolicybindings' };

export interface Refused {
  readonly namespace: string;
  readonly resource: string;
  readonly message: string;
  /** In CEL, the writes to let through. */
  readonly unless: string;
}

/** Resolves, once the policy is in force, with a function that lifts it. */
export async function refuseWrites(client: KubeClient, refusal: Refused): Promise<() => Promise<unknown>> {
  const { namespace, resource, message, unless } = refusal;
  const metadata = { name: namespace };
  const isProbe = "request.name == 'probe'";
  const resourceRules = [resource, LOCAL_QUEUES.plural].map((name) => {
    return { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: [name] };
  });
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': namespace } };
  await client.create(POLICIES, {
    metadata,
    spec: {
      matchConstraints: { namespaceSelector, resourceRules },
      matchConditions: [{ name: 'usher', expression: `request.userInfo.username == 'usher' || ${isProbe}` }],
      validations: [{ expression: `!(${isProbe}) && (${unless})`, message }],
    },
  });
  await client.create(BINDINGS, { metadata, spec: { policyName: namespace, validationActions: ['Deny'] } });
  await waitFor('the policy to be in force', () =>
    client.create(LOCAL_QUEUES, localQueue('probe', { namespace }), { query: { dryRun: 'All' } }).then(
      () => false,
      (error: unknown) => hasCode(error, 422),
    ),
  );
  return () => client.delete(BINDINGS, metadata);
}
