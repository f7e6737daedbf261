/** For each state: why the Workload is there, what happens next, and what its user can do. */
import { checksIn, type Facts } from '../../../machines/rules/facts.ts';
import { formatDuration, maxWaitMessage, timestamp } from '../../../machines/rules/text.ts';
import type { CheckState, Condition } from '../../../machines/rules/view.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { admittedStory } from './admitted.ts';
import { unorderedClaims } from './cures.ts';
import type { Advice, Story } from './explanation.ts';
import { blockedStory, fallingBackStory, inLineStory, requestingStory, waitingStory } from './provisioning.ts';
import { PODS, LOCAL_QUEUES, WORKLOADS } from '../../kube/resources.ts';
import { WORKER_RUNNING, giveUp, kubectl, kubectlGet, reactivate } from './advice.ts';
import { because, type Scene } from './scene.ts';
import { leavingStory, recoveringStory, steeredStory, steeringStory } from './transfers.ts';
import { namesMissingQueue } from './unqueued.ts';

const actor = ({ self }: Facts): string => (self ? 'usher' : 'Kueue');
const messageIfTrue = (condition?: Condition): string | undefined =>
  condition?.status ? condition.message : undefined;

/** The first check that is in this state or is due to be, ours or not. */
function culprit(facts: Facts, state: CheckState): { name: string; message: string; delay?: number } | undefined {
  const verdict = facts.verdicts.find((each) => each.state === state);
  const check = verdict?.check ?? checksIn(facts, state)[0];
  const delay = verdict?.requeueAfterSeconds ?? check?.requeueAfterSeconds;
  return check && { name: check.name, message: (verdict ?? check).message, delay };
}

function passing(why: string, what: string, advice: Advice[] = [WORKER_RUNNING]): Story {
  return { why, next: { what }, advice };
}

function queued({ facts, checks, queue }: Scene): Story {
  const { conditions } = facts.view.workload;
  if (namesMissingQueue(facts.view.workload))
    return passing(
      because('It is in no queue', conditions.QuotaReserved?.message),
      'Nothing, until that queue exists.',
      [
        {
          text: 'Correct the job’s label kueue.x-k8s.io/queue-name, or ask an administrator for the queue.',
          ...kubectlGet(facts, LOCAL_QUEUES),
        },
      ],
    );
  const then = checks.some(({ ours }) => ours) ? ' If it reserves quota, usher asks for machines.' : '';
  const broken = checks.find(({ problem }) => problem !== undefined);
  const mend = broken && {
    text: because(
      `Kueue stops a queue while a check is not active, so ask an administrator to mend "${broken.name}"`,
      broken.problem,
    ),
  };
  return {
    why: because('It is waiting for quota', conditions.QuotaReserved?.message),
    next: { what: `That is for Kueue to decide.${then}` },
    advice: [
      ...(mend ? [mend] : []),
      { text: 'See how busy its queue is.', ...kubectl(facts, 'describe', LOCAL_QUEUES, queue) },
    ],
  };
}

function provisioned(scene: Scene): Story {
  const { facts, checks } = scene;
  const claims = unorderedClaims(scene);
  const needs =
    claims === undefined ? 'It needs nothing more from the autoscaler' : 'usher orders nothing for its devices';
  const others = checks.filter(({ ours, state }) => !ours && state !== 'Ready').map(({ name }) => `"${name}"`);
  if (others.length === 0) {
    const written = checks.every(({ state }) => state === 'Ready');
    const advice = written
      ? [{ text: 'If this lasts, see what Kueue says.', ...kubectl(facts, 'describe', WORKLOADS) }]
      : undefined;
    return passing(
      because(needs, claims),
      written ? 'Kueue admits it.' : 'usher marks its check Ready, and Kueue admits it.',
      advice,
    );
  }
  return passing(
    `${needs}, and ${claims === undefined ? '' : 'it '}waits for another controller's check: ${others.join(', ')}.`,
    'Kueue admits it when every check is Ready. If the booking expires first, the request counts as failed.',
    [{ text: 'Ask whoever runs that check.' }],
  );
}

function retrying({ facts }: Scene): Story {
  const { name, message, delay } = culprit(facts, 'Retry') ?? {};
  const when = delay ? ` after ${formatDuration(delay * 1000)}` : '';
  return passing(
    because(`Check "${name}" asks for a retry`, message),
    `${actor(facts)} evicts it, and it returns to its queue${when}.`,
  );
}

function backoff({ facts, checks }: Scene): Story {
  const { requeueAt = 0, conditions } = facts.view.workload;
  const retried = checks.find(({ attempt = 1 }) => attempt > 1);
  const ahead = requeueAt > facts.now;
  return {
    why: because('It is backing off, and holds no quota', conditions.Evicted?.message),
    next: {
      what: `It returns to its queue${retried?.attempts ? ` for attempt ${retried.attempt} of ${retried.attempts}` : ''}.`,
      at: ahead ? timestamp(requeueAt) : undefined,
    },
    advice: ahead ? [giveUp(facts, 'Wait, or give up by deactivating it.')] : [WORKER_RUNNING],
  };
}

function deactivated({ facts }: Scene): Story {
  if (facts.active) return passing('It has been reactivated.', `${actor(facts)} returns it to its queue.`);
  const eviction = facts.view.workload.conditions.Evicted;
  const advice =
    !facts.self && eviction?.reason === 'DeactivatedDueToAdmissionCheck'
      ? {
          text: 'Mend the cause and submit the job again: under --lifecycle kueue a rejected Workload cannot be reactivated.',
        }
      : reactivate(facts);
  return passing(messageIfTrue(eviction) || 'The workload is deactivated', 'Nothing, until someone acts.', [advice]);
}

const STORIES: Readonly<Record<LifecycleState, (scene: Scene) => Story>> = {
  queued: (scene) => steeredStory(scene) ?? queued(scene),
  'provisioning.inLine': inLineStory,
  'provisioning.requesting': requestingStory,
  'provisioning.blocked': blockedStory,
  'provisioning.waiting': waitingStory,
  'provisioning.fallingBack': fallingBackStory,
  'ready.provisioned': provisioned,
  'ready.admitted': admittedStory,
  'ready.recovering': recoveringStory,
  'transfer.leaving': leavingStory,
  'transfer.steering': steeringStory,
  'retry.requested': retrying,
  'retry.backoff': backoff,
  'eviction.rejecting': ({ facts }) => {
    const { name, message } = culprit(facts, 'Rejected') ?? {};
    const { maxWait } = facts.view.workload;
    if (name === undefined && maxWait)
      return passing(`It has had ${maxWaitMessage(maxWait)}.`, 'usher deactivates it.');
    return passing(
      because(`Check "${name}" rejects it`, message),
      `${actor(facts)} deactivates it. There is no further attempt.`,
    );
  },
  'eviction.deactivating': ({ facts }) =>
    passing(
      because('It is marked for deactivation', facts.view.workload.conditions.DeactivationTarget?.message),
      `${actor(facts)} sets spec.active to false, and evicts it.`,
    ),
  'eviction.evicting': ({ facts }) =>
    passing(
      because('It is inactive, and not yet evicted', messageIfTrue(facts.view.workload.conditions.DeactivationTarget)),
      `${actor(facts)} evicts it, and usher deletes its orders.`,
    ),
  'eviction.draining': ({ facts }) =>
    passing(
      because('It is evicted, and still holds quota', facts.view.workload.conditions.Evicted?.message),
      `Kueue releases the quota once its pods have stopped, and it then ${facts.active ? 'returns to its queue, after any backoff' : 'stays deactivated'}.`,
      [
        {
          text: 'If this lasts, look for pods that will not stop.',
          ...kubectlGet(facts, PODS),
        },
      ],
    ),
  reset: ({ facts }) =>
    passing(
      because(
        'Its checks still answer for a reservation that has ended',
        messageIfTrue(facts.view.workload.conditions.Evicted),
      ),
      'They return to Pending.',
    ),
  deactivated,
  finished: ({ facts }) => {
    const { conditions } = facts.view.workload;
    const left = (facts.view.orders?.length ?? 0) + facts.view.templates.length > 0;
    const why = conditions.Finished?.status
      ? because('It has finished', conditions.Finished.message)
      : 'It is being deleted.';
    return left ? passing(why, 'usher deletes its orders and templates.') : passing(why, 'Nothing.', []);
  },
};

export function storyOf(state: LifecycleState, scene: Scene): Story {
  return STORIES[state](scene);
}
