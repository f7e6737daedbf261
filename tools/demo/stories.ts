/** What the demo shows. A story plays only the other parties' moves, and waits for usher's. */
import { isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { answer, build, createAll, preempt, refuseWrites, workloadNameOf, type Answer } from '../sandbox/index.ts';
import { GRANT, RESERVED_CLASS, type Stage } from './stage.ts';

interface Story {
  readonly title: string;
  readonly tell: (stage: Stage) => Promise<void>;
}

const namespace = 'default';
const STOCK_OUT: Answer = {
  type: 'Failed',
  reason: 'ResourcePoolExhausted',
  message: 'No GPUs are left',
  afterMs: 500,
};

const isAdmitted = (workload: Workload): boolean =>
  isConditionTrue(workload, 'Admitted') && !isConditionTrue(workload, 'Evicted');
const messageOf = ({ status }: Workload): string => status?.admissionChecks?.[0]?.message ?? '';
const runsOn = (step: string) => (workload: Workload) =>
  isAdmitted(workload) && isConditionTrue(workload, 'PodsReady') && messageOf(workload).includes(`of 3 (${step})`);

export const STORIES: readonly Story[] = [
  {
    title: 'An admission',
    tell: async (stage) => {
      await stage.submit('train');
      await stage.narrator.until('train', isAdmitted);
    },
  },
  {
    title: 'A retry that succeeds',
    tell: async (stage) => {
      await stage.submit('finetune', ({ metadata }) => (metadata.name.endsWith('-1') ? STOCK_OUT : GRANT));
      await stage.narrator.until('finetune', isAdmitted);
    },
  },
  {
    title: 'A refused creation',
    tell: async (stage) => {
      const lift = await refuseWrites(stage.client, {
        namespace,
        resource: 'provisioningrequests',
        message: 'the budget is spent',
        unless: "!request.name.startsWith('sweep-')",
      });
      await stage.submit('sweep');
      await stage.narrator.until('sweep', (workload) => messageOf(workload).startsWith('Error creating'));
      await lift();
      stage.narrator.say('admin', 'lifts the policy');
      await stage.narrator.until('sweep', isAdmitted);
    },
  },
  {
    title: 'A preemption',
    tell: async (stage) => {
      await preempt(stage.client, { namespace, name: 'train' });
      await stage.narrator.until('train', (workload) => isAdmitted(workload) && workload.status?.schedulingStats);
    },
  },
  {
    title: 'A rejection',
    tell: async (stage) => {
      await stage.submit('giant', () => STOCK_OUT);
      await stage.narrator.until(
        'giant',
        (workload) => !workload.spec?.active && !isConditionTrue(workload, 'QuotaReserved'),
      );
    },
  },
  {
    title: 'A stock-out that falls back to the next step of a plan',
    tell: async (stage) => {
      await stage.submit(
        'serve',
        ({ spec }) => (spec.provisioningClassName === RESERVED_CLASS ? STOCK_OUT : GRANT),
        'planned',
      );
      await stage.narrator.until('serve', isAdmitted);
    },
  },
  {
    title: 'A gang finds too few spot nodes in any one zone, and starts whole on on-demand ones',
    tell: async ({ client, narrator, noPods }) => {
      if (noPods) return narrator.say('skipped', noPods, 'yellow');
      await createAll(client, build.job('llm', { queue: 'spot-first', pods: 4 }));
      await narrator.until(workloadNameOf('llm'), (workload) => isConditionTrue(workload, 'PodsReady'));
    },
  },
  {
    title: 'A job finds its reserved flavor out of machines, and moves to the next flavor’s quota',
    tell: async ({ client, narrator, noPods }) => {
      if (noPods) return narrator.say('skipped', noPods, 'yellow');
      await createAll(client, build.job('vision', { queue: 'tiered', pods: 2 }));
      await narrator.until(workloadNameOf('vision'), runsOn('preemptible'));
    },
  },
  {
    title: 'It loses a preemptible node for good, and runs whole again on standard ones',
    tell: async (stage) => {
      if (stage.noPods) return stage.narrator.say('skipped', stage.noPods, 'yellow');
      await stage.takeBack('preemptible-1', 'preemptible');
      await stage.narrator.until(workloadNameOf('vision'), runsOn('standard'));
    },
  },
  {
    title: 'A worker dies just before the machines arrive',
    tell: async (stage) => {
      await stage.submit('embed', () => GRANT[0]);
      await stage.narrator.until('embed', messageOf);
      await stage.killWorker(stage.hostOf('embed'), async () => {
        await answer(
          stage.client,
          { namespace, name: 'embed-gpus-1' },
          { type: 'Provisioned', message: 'The nodes are up' },
        );
        await stage.narrator.until('embed', isAdmitted);
      });
    },
  },
];
