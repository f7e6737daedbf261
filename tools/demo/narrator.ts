/** Prints what the API server's watches show, one line for each change. */
import type { KubeClient } from '../../src/kube/client.ts';
import { NODES, PODS, WORKLOADS } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { DEFAULT_CONTROLLER_NAME, conditionOf, isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { readStamp } from '../../src/kueue/stamp.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { paint, plain } from '../../src/util/terminal.ts';
import { isTrue, waitFor, workloadNameOf, type Node, type Pod } from '../sandbox/index.ts';

type Colour = 'green' | 'yellow' | 'red';
type Line = readonly [text: string, colour?: Colour];

/** All that is true of a Workload, in the order in which it would be told. A line is printed when it appears. */
function factsAbout(workload: Workload): Line[] {
  const { spec, status } = workload;
  const [reserved, evicted] = [isConditionTrue(workload, 'QuotaReserved'), isConditionTrue(workload, 'Evicted')];
  const lines: Line[] = [[`is submitted to the queue "${spec?.queueName}"`]];
  const [flavor = 'default'] = Object.values(status?.admission?.podSetAssignments[0]?.flavors ?? {});
  if (reserved) lines.push([flavor === 'default' ? 'has quota' : `has quota on the flavor "${flavor}"`]);
  if (spec?.active === false) lines.push(['is deactivated', 'red']);
  if (evicted) lines.push([`is evicted: ${conditionOf(workload, 'Evicted')?.message}`, 'yellow']);
  for (const { name, state, message, requeueAfterSeconds } of status?.admissionChecks ?? []) {
    if (status?.requeueState?.requeueAt && requeueAfterSeconds) lines.push([`backs off for ${requeueAfterSeconds} s`]);
    // The reset's message says nothing that the eviction has not.
    if (message && !message.startsWith('Reset to'))
      lines.push([`check "${name}" is ${state}: ${message}`, state === 'Rejected' ? 'red' : undefined]);
  }
  if (evicted && !reserved) lines.push(['has given its quota back']);
  if (isConditionTrue(workload, 'Admitted')) lines.push(['is admitted', 'green']);
  if (isConditionTrue(workload, 'PodsReady')) lines.push(['has all its pods running', 'green']);
  return lines;
}

function factsAboutRequest(request: ProvisioningRequest): Line[] {
  const { metadata, spec } = request;
  const lines: Line[] = [[`asks for machines with ${metadata.name} (${spec.provisioningClassName})`]];
  const failed = conditionOf(request, 'Failed');
  if (failed) lines.push([`hears from the autoscaler: ${failed.reason}: ${failed.message}`, 'yellow']);
  return lines;
}

function factsAboutNode(node: Node): Line[] {
  return [[isTrue(node, 'Ready') ? 'is Ready' : 'is booting']];
}

export class Narrator {
  readonly synced: Promise<unknown>;
  readonly #watches: readonly { synced: Promise<void>; stop: () => void }[];
  readonly #told = new Map<string, readonly string[]>();
  readonly #workloads = new Map<string, Workload>();

  constructor(client: KubeClient) {
    const onWorkload = (_: string, workload: Workload): void => {
      this.#tell(workload.metadata.uid, workload.metadata.name, factsAbout(workload));
      this.#workloads.set(workload.metadata.name, workload);
    };
    const onRequest = (_: string, request: ProvisioningRequest): void => {
      const stamp = readStamp(request.metadata, DEFAULT_CONTROLLER_NAME);
      if (stamp) this.#tell(request.metadata.uid, stamp.workload, factsAboutRequest(request));
    };
    const onPod = (_: string, { metadata, spec: { nodeName } }: Pod): void => {
      const placeholderOf = readStamp(metadata, DEFAULT_CONTROLLER_NAME)?.workload;
      const job = metadata.ownerReferences?.[0]?.name;
      if (!nodeName) return;
      if (placeholderOf)
        this.#tell(`${placeholderOf}/${nodeName}`, placeholderOf, [[`holds ${nodeName} with a placeholder`]]);
      else if (job) this.#tell(metadata.uid, workloadNameOf(job), [[`has a pod of its own on ${nodeName}`]]);
    };
    this.#watches = [
      new Watch(client, { resource: PODS, onObject: onPod }),
      new Watch<Node>(client, {
        resource: NODES,
        onObject: (name, node) => this.#tell(node.metadata.uid, name, factsAboutNode(node)),
        onDelete: (name) => this.say(name, 'is removed'),
      }),
      new Watch(client, { resource: WORKLOADS, onObject: onWorkload }),
      new Watch(client, { resource: REQUESTS, onObject: onRequest }),
    ];
    this.synced = Promise.all(this.#watches.map(({ synced }) => synced));
  }

  say(subject: string, text: string, colour?: Colour): void {
    const time = paint('gray', new Date().toTimeString().slice(0, 8));
    console.log(`   ${time}  ${plain(subject).padEnd(13)} ${colour ? paint(colour, plain(text)) : plain(text)}`);
  }

  /** Until a version of the Workload that has been told of passes `test`. */
  async until(name: string, test: (workload: Workload) => unknown): Promise<void> {
    const passes = (): unknown => {
      const workload = this.#workloads.get(name);
      return workload && test(workload);
    };
    await waitFor(`the story of "${name}" to go on`, passes, { everyMs: 25 });
  }

  stop(): void {
    for (const watch of this.#watches) watch.stop();
  }

  #tell(key: string, subject: string, lines: readonly Line[]): void {
    const told = this.#told.get(key) ?? [];
    for (const [text, colour] of lines) if (!told.includes(text)) this.say(subject, text, colour);
    this.#told.set(
      key,
      lines.map(([text]) => text),
    );
  }
}
