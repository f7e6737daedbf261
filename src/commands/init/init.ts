/** `usher init`: a plan and a check for one ClusterQueue, and that queue with the check. It writes nothing to the cluster. */
import { KubeClient } from '../../kube/client.ts';
import type { KubeconfigChoice } from '../../kube/kubeconfig.ts';
import * as kinds from '../../kube/resources.ts';
import { MARKER_RESOURCE, namedBy } from '../../kueue/catalog.ts';
import { BUILT_IN_CONTROLLER_NAME, type AdmissionCheck } from '../../kueue/objects.ts';
import { isAccelerator, isDevice } from '../../pods/requests.ts';
import { UserError } from '../../util/errors.ts';
import { some } from '../../util/terminal.ts';
import { Commented, yamlOf } from './commented.ts';
import { asLabel, flavorsFor, proposeSteps } from './steps.ts';
import { survey, type Survey } from './survey.ts';

export interface InitOptions extends KubeconfigChoice {
  readonly controllerName: string;
}

const MARKER = 'topology-marker';

const manifest = ({ apiVersion, kind }: kinds.Resource, metadata: object, spec: object): object => ({
  apiVersion,
  kind,
  metadata,
  spec,
});

function checkOn(target: kinds.Resource, name: string, controllerName: string): object {
  const parameters = { apiGroup: kinds.groupOf(target), kind: target.kind, name };
  return manifest(kinds.ADMISSION_CHECKS, { name }, { controllerName, parameters });
}

/** Applying the output must not overwrite anything. */
function freeName(wanted: string, { checks, configs, plans = [] }: Survey): string {
  const taken = [...checks, ...configs, ...plans].map(({ metadata }) => metadata.name);
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}-${number}`;
  return name;
}

function acceleratorsOf({ queue }: Survey): string[] {
  const covered = (queue.spec?.resourceGroups ?? []).flatMap(({ coveredResources }) => coveredResources);
  return covered.filter(covered.some(isAccelerator) ? isAccelerator : isDevice);
}

function autoscalerOf({ nodePools, hasClusterAutoscaler }: Survey): string | undefined {
  if (nodePools.length > 0)
    return `Karpenter, by its NodePools (${some(nodePools.map(({ metadata }) => metadata.name))})`;
  return hasClusterAutoscaler ? 'cluster-autoscaler, by its status in kube-system' : undefined;
}

function planOf(found: Survey, name: string): Commented<object> {
  const accelerators = acceleratorsOf(found);
  const [{ steps, unknowns }, autoscaler] = [proposeSteps(found, accelerators), autoscalerOf(found)];
  const untold = [
    ...(found.forbidden.length > 0 ? [`anything from ${found.forbidden.join(', ')}, which you may not read.`] : []),
    ...(autoscaler ? [] : ['which autoscaler runs. With none, jobs wait for free nodes.']),
    ...unknowns,
  ];
  const spec = {
    managedResources:
      accelerators.length > 0
        ? new Commented(accelerators, "The queue's accelerators. A job that needs none of them is admitted at once.")
        : undefined,
    steps: new Commented(steps, 'Tried in order. Placeholders are idle pods, which any autoscaler makes nodes for.'),
  };
  return new Commented(
    manifest(kinds.PLANS, { name }, spec),
    `Written by \`usher init\` for ClusterQueue ${found.queue.metadata.name}. Read it, and apply it with kubectl.`,
    autoscaler && `The autoscaler is ${autoscaler}.`,
    accelerators.length === 0 && 'The queue covers no accelerator, so machines are ordered for every job.',
    !found.plans && !found.forbidden.includes(kinds.PLANS.plural) && 'Install usher first: the cluster lacks its CRD.',
    ...untold.map((what) => `Could not tell ${what}`),
  );
}

function markerOf(name: string): Commented<object>[] {
  const config = { provisioningClassName: 'check-capacity.autoscaling.x-k8s.io', managedResources: [MARKER_RESOURCE] };
  const why = 'On a topology-aware flavor, Kueue waits for nodes only if the queue has a check of its own controller.';
  return [
    new Commented(checkOn(kinds.CONFIGS, name, BUILT_IN_CONTROLLER_NAME), why),
    new Commented(
      manifest(kinds.CONFIGS, { name }, config),
      'No pod uses this resource, so that check orders nothing.',
    ),
  ];
}

/** The whole queue, since `kubectl apply` of a part would remove the rest. */
function queueWith(
  { queue: { metadata, spec } }: Survey,
  added: readonly string[],
  removed: readonly string[],
): Commented<object> {
  const { [kinds.LAST_APPLIED_ANNOTATION]: _applied, ...annotations } = metadata.annotations ?? {};
  const kept = (spec?.admissionChecksStrategy?.admissionChecks ?? []).filter(({ name }) => !removed.includes(name));
  const admissionChecksStrategy = new Commented(
    { admissionChecks: [...kept, ...added.map((name) => ({ name }))] },
    'This is the only change.',
    removed.length > 0 &&
      `It drops ${some(removed)}, of Kueue's built-in controller, which would order the same machines again. See docs/kueue.md first.`,
  );
  const own = {
    name: metadata.name,
    labels: metadata.labels,
    ...(Object.keys(annotations).length > 0 && { annotations }),
  };
  return new Commented(
    manifest(kinds.CLUSTER_QUEUES, own, { ...spec, admissionChecksStrategy }),
    'Your queue as it is now, with the check. If a tool manages it, make the change there.',
  );
}

export function proposal(found: Survey, controllerName: string): string {
  const { queue, checks, configs } = found;
  const names = queue.spec?.admissionChecksStrategy?.admissionChecks?.map(({ name }) => name) ?? [];
  const listedOf = (controller: string): AdmissionCheck[] =>
    checks.filter(({ metadata, spec }) => names.includes(metadata.name) && spec?.controllerName === controller);
  const [ours] = listedOf(controllerName);
  if (ours)
    throw new UserError(
      `ClusterQueue ${queue.metadata.name} already lists usher's check ${ours.metadata.name}; see \`usher doctor\`, or take the check off the queue first.`,
    );
  const isMarker = (check: AdmissionCheck): boolean =>
    configs.some(
      ({ metadata, spec }) =>
        metadata.name === namedBy(check, kinds.CONFIGS) && `${spec?.managedResources}` === MARKER_RESOURCE,
    );
  const builtIn = listedOf(BUILT_IN_CONTROLLER_NAME);
  const isInTopology = flavorsFor(found, acceleratorsOf(found)).some(({ topologyAware }) => topologyAware);
  const markers = isInTopology && !builtIn.some(isMarker) ? [freeName(MARKER, found)] : [];
  const removed = builtIn.filter((check) => !isMarker(check)).map(({ metadata }) => metadata.name);
  const name = freeName(asLabel(queue.metadata.name), found);
  return yamlOf([
    planOf(found, name),
    new Commented(
      checkOn(kinds.PLANS, name, controllerName),
      'Has Kueue hold a job back until the plan has got its machines.',
    ),
    ...markers.flatMap(markerOf),
    queueWith(found, [name, ...markers], removed),
  ]);
}

export async function init(queue: string | undefined, options: InitOptions): Promise<string> {
  const client = new KubeClient(options);
  try {
    return proposal(await survey(client, queue), options.controllerName);
  } finally {
    await client.close();
  }
}
