/** The stories of a job that changes its reservation, and of one that has lost a node. */
import { isPauseOver, transfersOf } from '../../../machines/rules/steering.ts';
import { nodesText, timestamp } from '../../../machines/rules/text.ts';
import { nodeTroubles } from './admitted.ts';
import type { Story } from './explanation.ts';
import { PODS, LOCAL_QUEUES } from '../../kube/resources.ts';
import { WORKER_RUNNING, kubectl, kubectlGet } from './advice.ts';
import { because, type Scene } from './scene.ts';

export function leavingStory({ facts }: Scene): Story {
  const { transfer } = facts.verdicts.find((verdict) => verdict.transfer) ?? {};
  return {
    why: because('It must give up its reservation', transfer?.message),
    next: { what: 'It is evicted, and goes on at that step with its next reservation. This uses up no attempt.' },
    advice: [WORKER_RUNNING],
  };
}

export function steeringStory({ facts }: Scene): Story {
  const [transfer] = transfersOf(facts.view.workload).filter((each) => !isPauseOver(each, facts.now));
  return {
    why: transfer ? because('It has given up its quota', transfer.message) : 'It is still kept from some flavors.',
    next: { what: 'usher changes the node affinity of the Workload’s pod sets, and it waits for quota.' },
    advice: [{ text: 'If this lasts, ask an administrator whether a policy keeps usher from patching Workloads.' }],
  };
}

/** Undefined for a queued job that is not in a transfer. */
export function steeredStory({ facts, queue }: Scene): Story | undefined {
  const { workload } = facts.view;
  const [transfer] = transfersOf(workload);
  if (!transfer) return undefined;
  const { message, until } = transfer;
  const isKept = workload.steering !== undefined && until !== undefined;
  const kueue = workload.conditions.QuotaReserved?.message;
  const says = kueue && kueue !== workload.conditions.Evicted?.message ? ` Kueue says: ${kueue}` : '';
  return {
    why: `It is waiting for quota on ${isKept ? 'the flavors of the steps that are left' : 'any flavor'}. ${message}.${says}`,
    next: isKept
      ? { what: 'Unless quota comes first, every flavor is open to it again.', at: timestamp(until) }
      : { what: 'It goes on at the first step that serves the flavor which Kueue reserves.' },
    advice: [{ text: 'See how busy its queue is.', ...kubectl(facts, 'describe', LOCAL_QUEUES, queue) }],
  };
}

export function recoveringStory({ facts, pods }: Scene): Story {
  const { run, deadline } = facts.verdicts.find((verdict) => verdict.run?.lost.length) ?? {};
  return {
    why: `It is admitted, has lost ${nodesText(run?.lost ?? [])}, and is not whole again yet.${nodeTroubles(pods)}`,
    next:
      deadline === undefined
        ? {
            what: 'It keeps its quota, and its pods wait for nodes. usher evicts it only on a step with recoverWithin.',
          }
        : {
            what: 'Unless all its pods have nodes first, it is evicted and goes on with its plan.',
            at: timestamp(deadline),
          },
    advice: [{ text: 'See what its pods wait for.', ...kubectlGet(facts, PODS) }],
  };
}
