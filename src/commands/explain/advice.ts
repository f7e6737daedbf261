/** Advice with a command, and what to say in its place to a reader who may not run it. */
import type { Facts } from '../../../machines/rules/facts.ts';
import type { KubeClient } from '../../kube/client.ts';
import { isAllowed } from '../../kube/permissions.ts';
import { WORKLOADS, resource, type Resource } from '../../kube/resources.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import type { Advice } from './explanation.ts';

type Command = Pick<Advice, 'command' | 'needs'>;

export const WORKER_RUNNING: Advice = {
  text: 'This should take a moment. If it lasts, ask an administrator whether usher and Kueue are running.',
};

const VERBS = { describe: 'get', patch: 'patch', delete: 'delete' } as const;

/** People paste these into a shell, so a name that is not a Kubernetes name is left out. */
export function kubectl({ view }: Facts, verb: keyof typeof VERBS, kind: Resource, name = view.workload.name): Command {
  const [{ namespace }, noun] = [view.workload, kind.kind.toLowerCase()];
  if (![noun, name].every((word) => /^[a-z0-9][a-z0-9.-]*$/.test(word))) return {};
  return {
    command: `kubectl ${verb} ${noun} ${name} -n ${namespace}`,
    needs: { verb: VERBS[verb], resource: kind, namespace },
  };
}

export function kubectlGet({ view: { workload } }: Facts, kind: Resource): Command {
  const { namespace } = workload;
  return { command: `kubectl get ${kind.plural} -n ${namespace}`, needs: { verb: 'list', resource: kind, namespace } };
}

function setActive(facts: Facts, active: boolean): Command {
  const { command, needs } = kubectl(facts, 'patch', WORKLOADS);
  return { command: `${command} --type merge -p '{"spec":{"active":${active}}}'`, needs };
}

/** `edit` in a namespace gives no right to change a Workload, but does to delete its job. */
function deletion(facts: Facts, text: string): Advice | undefined {
  const { owners, ownerApiVersion } = facts.view.workload as StoredWorkload;
  const [kind, name] = owners[0]?.split('/') ?? [];
  return kind && ownerApiVersion
    ? { text, ...kubectl(facts, 'delete', resource(ownerApiVersion, kind), name) }
    : undefined;
}

export function giveUp(facts: Facts, text = 'To give up and free the quota, deactivate it.'): Advice {
  return { text, ...setActive(facts, false), otherwise: deletion(facts, 'To give up, delete the job.') };
}

export function reactivate(facts: Facts): Advice {
  return {
    text: 'Mend the cause, if any, and reactivate it. It starts again at attempt 1.',
    ...setActive(facts, true),
    otherwise: deletion(facts, 'Mend the cause, if any. Then delete the job and submit it again.'),
  };
}

/** If the server will not say, the advice stands. */
export async function withinRights(client: KubeClient, { text, command, needs, otherwise }: Advice): Promise<Advice> {
  if (!needs || (await isAllowed(client, needs).catch(() => true))) return { text, command };
  const instead = otherwise && (await withinRights(client, otherwise));
  return instead?.command ? instead : { text: `${text} You lack the right for that, so ask an administrator.` };
}
