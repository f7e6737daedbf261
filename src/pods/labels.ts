/** The labels that Kueue and a job's controller put on its pods, and that a Workload's templates lack. */
import type { V1OwnerReference } from '@kubernetes/client-node';

const JOB_NAME = ['batch.kubernetes.io/job-name', 'job-name'];
const JOB_UID = ['batch.kubernetes.io/controller-uid', 'controller-uid'];
const JOBSET_NAME = 'jobset.sigs.k8s.io/jobset-name';
const JOBSET_UID = 'jobset.sigs.k8s.io/jobset-uid';

/** These differ among the pods of one pod set, so no template can carry them. */
export const PER_POD_LABELS: ReadonlySet<string> = new Set([
  'batch.kubernetes.io/job-completion-index',
  'jobset.sigs.k8s.io/job-index',
  'jobset.sigs.k8s.io/job-key',
]);

type Owners = readonly Pick<V1OwnerReference, 'apiVersion' | 'kind' | 'name' | 'uid'>[] | undefined;

/** For the pods of one pod set, given the owners of its Workload. */
export function controllerLabels(owners: Owners, podSet: string): Record<string, string> {
  return { 'kueue.x-k8s.io/podset': podSet, ...ownerLabels(owners, podSet) };
}

/** Only a Job and a JobSet are known. */
function ownerLabels(owners: Owners, podSet: string): Record<string, string> {
  for (const { apiVersion, kind, name, uid } of owners ?? []) {
    if (kind === 'Job' && apiVersion.startsWith('batch/')) {
      return Object.fromEntries([...JOB_NAME.map((key) => [key, name]), ...JOB_UID.map((key) => [key, uid])]);
    }
    if (kind === 'JobSet' && apiVersion.startsWith('jobset.x-k8s.io/')) {
      return { [JOBSET_NAME]: name, [JOBSET_UID]: uid, 'jobset.sigs.k8s.io/replicatedjob-name': podSet };
    }
  }
  return {};
}
