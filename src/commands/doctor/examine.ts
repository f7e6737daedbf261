/** `usher doctor`: every examination, in the order in which one fault causes the next. It changes nothing. */
import { KubeClient } from '../../kube/client.ts';
import type { KubeconfigChoice } from '../../kube/kubeconfig.ts';
import type { NatsSettings } from '../../sharding/nats-credentials.ts';
import type { Identity } from '../../store/store.ts';
import { readCluster } from './cluster.ts';
import { skipped, type Finding } from './findings.ts';
import { examineFlavors } from './flavors.ts';
import { examineFleet } from './fleet.ts';
import { examineGangs } from './gangs.ts';
import { examinePermissions } from './permissions.ts';
import { examinePlans } from './plans.ts';
import { examineChecks, examineProviders, examineTopology } from './queues.ts';
import { examineBackoff, examineProgress, examineRemoval } from './workloads.ts';

export interface DoctorOptions extends Identity, KubeconfigChoice, NatsSettings {
  readonly serviceAccount?: string;
  /** In milliseconds. */
  readonly patience: number;
  readonly removal?: boolean;
}

const OF_THE_CLUSTER = [
  examineProgress,
  examineChecks,
  examinePlans,
  examineFlavors,
  examineProviders,
  examineGangs,
  examineBackoff,
  examineTopology,
];
const UNEXAMINED = 'Checks, classes, gangs, backoffs and topology are not examined until every kind can be read.';

export async function examine(options: DoctorOptions): Promise<Finding[]> {
  const client = new KubeClient(options);
  try {
    const { findings, snapshot, reached, lacksOrders } = await readCluster(client, options, options.patience);
    if (options.removal) return [...findings, ...(snapshot ? examineRemoval(snapshot) : [])];
    const [permissions, fleet] = await Promise.all([
      reached ? examinePermissions(client, options) : [],
      examineFleet(options),
    ]);
    const rest =
      snapshot && !lacksOrders
        ? (await Promise.all(OF_THE_CLUSTER.map((examination) => examination(snapshot, client)))).flat()
        : [skipped('checks', UNEXAMINED), ...(snapshot ? await examineProviders(snapshot, client) : [])];
    return [...findings, ...permissions, ...fleet, ...rest];
  } finally {
    await client.close();
  }
}
