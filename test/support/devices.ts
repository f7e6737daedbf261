/** Devices that are served through Dynamic Resource Allocation. Claims need the controller `resource-claim-controller`. */
import type { KubeClient } from '../../src/kube/client.ts';
import { build } from '../../tools/sandbox/index.ts';

const resource = (kind: string, plural: string) => ({ apiVersion: 'resource.k8s.io/v1', kind, plural });
const DEVICE_CLASSES = resource('DeviceClass', 'deviceclasses');
const SLICES = resource('ResourceSlice', 'resourceslices');
export const CLAIM_TEMPLATES = resource('ResourceClaimTemplate', 'resourceclaimtemplates');

/** A class, and devices of it on those nodes. Its driver has its name. */
export async function addDevices(client: KubeClient, driver: string, nodes: readonly string[], count = 1) {
  const selectors = [{ cel: { expression: `device.driver == "${driver}"` } }];
  await client.apply(DEVICE_CLASSES, { metadata: { name: driver }, spec: { selectors } }, 'usher-test');
  const devices = Array.from({ length: count }, (_, index) => ({ name: `device-${index}` }));
  for (const nodeName of nodes) {
    const pool = { name: nodeName, generation: 1, resourceSliceCount: 1 };
    await client.create(SLICES, {
      metadata: { name: `${nodeName}-${driver}` },
      spec: { driver, nodeName, pool, devices },
    });
  }
}

/** A template in the jobs' namespace, of its class's name unless `name` says otherwise. */
export function addClaimTemplate(client: KubeClient, deviceClassName: string, more = {}, name = deviceClassName) {
  const devices = { requests: [{ name: 'device', exactly: { deviceClassName, ...more } }] };
  return client.create(CLAIM_TEMPLATES, { metadata: { namespace: 'default', name }, spec: { spec: { devices } } });
}

/** Of a pod that has one CPU, and its devices through those templates. */
export function claiming(...templates: string[]) {
  const resourceClaims = templates.map((name, index) => ({ name: `claim-${index}`, resourceClaimTemplateName: name }));
  const [container] = build.podSet('main', 1, { cpu: '1' }).template.spec!.containers;
  const resources = { ...container!.resources, claims: resourceClaims.map(({ name }) => ({ name })) };
  return { resourceClaims, containers: [{ ...container!, resources }] };
}
