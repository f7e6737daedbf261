/** ValidatingAdmissionPolicies that refuse writes in one scene's namespace. */
import * as kinds from '../../src/kube/resources.ts';
import { build } from '../../src/sandbox/index.ts';
import type { Scene } from './scene.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const POLICIES = { apiVersion, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' };
const BINDINGS = { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', plural: 'validatingadmissionpolicybindings' };

/** Resolves, once the policy is in force, with a function that lifts it. */
export async function refuse(scene: Scene, resource: string, { message = 'not here', unless = 'false' } = {}) {
  const { client, namespace } = scene;
  const metadata = { name: namespace };
  const rule = (resources: string[]) => ({
    apiGroups: ['*'],
    apiVersions: ['*'],
    operations: ['CREATE', 'UPDATE'],
    resources,
  });
  const isProbe = "request.name == 'probe'";
  await client.create(POLICIES, {
    metadata,
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        resourceRules: [rule([resource]), rule(['localqueues'])],
      },
      matchConditions: [{ name: 'usher', expression: `request.userInfo.username == 'usher' || ${isProbe}` }],
      validations: [{ expression: `!(${isProbe}) && (${unless})`, message }],
    },
  });
  await client.create(BINDINGS, { metadata, spec: { policyName: namespace, validationActions: ['Deny'] } });
  const probe = () =>
    client.create(kinds.LOCAL_QUEUES, build.localQueue('probe', { namespace }), { query: { dryRun: 'All' } });
  await scene.until('the policy', () =>
    probe().then(
      () => false,
      (error) => error.code === 422,
    ),
  );
  return () => client.delete(BINDINGS, metadata);
}
