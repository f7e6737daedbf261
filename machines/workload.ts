/** The chart of one Workload. It does no I/O: the host sends it views, and provides the `flush` actor. */
import { WRITES } from './rules/intents.ts';
import { LIFECYCLE_STATES, type LifecycleState } from './rules/states.ts';
import { assess, type WorkloadContext } from './workload-context.ts';
import { workloadSetup } from './workload-setup.ts';

export { dueWrites } from './workload-context.ts';
export type { FlushInput, FlushOutput, WorkloadContext, WorkloadEvent, WorkloadInput } from './workload-context.ts';

type StateConfig = Parameters<typeof workloadSetup.createStateConfig>[0];
type Delay = 'stepDeadline' | 'maxWait' | 'backoff' | 'handOver';

const to = (state: LifecycleState): string => `#workload.lifecycle.${state}`;

/** At its `delay` a state reads its view again, which then raises the event that the deadline means. */
function state(name: LifecycleState, description: string, on: StateConfig['on'] = {}, delay?: Delay): StateConfig {
  const again = { target: to(name), reenter: true } as const;
  return {
    description,
    meta: { writes: WRITES[name] },
    entry: [{ type: 'enter', params: name }, 'followView'],
    on: delay ? { ...on, deadlineMoved: again } : on,
    after: delay && { [delay]: { ...again, guard: 'hasDeadline', actions: 'readView' } as const },
  };
}

/** Where a Workload goes when a step ends without machines. */
const STEP_ENDED = [
  { guard: 'hasNextStep', target: to('provisioning.fallingBack') },
  { guard: 'hasAttemptsLeft', target: to('retry.requested') },
  { target: to('eviction.rejecting') },
] as const;

export const workloadMachine = workloadSetup.createMachine({
  id: 'workload',
  type: 'parallel',
  context: ({ input }) => ({
    now: input.now,
    ...assess(input.view, input.now()),
    state: undefined,
    holds: [],
    wakeAt: undefined,
    timerAt: undefined,
  }),
  on: {
    observed: { actions: ['readView', 'followView'] },
    wake: { actions: ['readView', 'forgetWake', 'followView'] },
  },
  states: {
    lifecycle: {
      initial: 'resuming',
      on: {
        evicted: to('eviction.draining'),
        rejected: to('eviction.rejecting'),
        deactivationTargeted: to('eviction.deactivating'),
        deactivated: [{ guard: 'isEvicted', target: to('deactivated') }, { target: to('eviction.evicting') }],
        checksOutdated: to('reset'),
        quotaLost: to('queued'),
        finished: to('finished'),
        viewJumped: '.resuming',
      },
      states: {
        resuming: {
          description:
            'The actor has just started, or has missed too much, and goes straight to where the view belongs.',
          always: LIFECYCLE_STATES.map((name) => ({
            guard: { type: 'belongsIn', params: name } as const,
            target: to(name),
          })),
        },
        queued: state('queued', 'It waits in its queue for quota.', {
          quotaReserved: to('provisioning.requesting'),
          backoffStarted: to('retry.backoff'),
        }),
        provisioning: {
          description: 'It has quota, and no machines yet.',
          initial: 'requesting',
          on: {
            planFull: to('provisioning.inLine'),
            obstacleFound: to('provisioning.blocked'),
            orderPlaced: to('provisioning.waiting'),
            orderLost: to('provisioning.requesting'),
            capacityArrived: to('ready.provisioned'),
            orderNotNeeded: to('ready.provisioned'),
            orderFailed: STEP_ENDED,
            deadlinePassed: STEP_ENDED,
            stepSkipped: STEP_ENDED,
            retryAsked: to('retry.requested'),
          },
          states: {
            requesting: state('provisioning.requesting', 'usher is placing its order.'),
            inLine: state(
              'provisioning.inLine',
              'Its plan has as many open orders as it allows. Waiting for a turn uses up no deadline.',
              { turnGranted: to('provisioning.requesting') },
              'maxWait',
            ),
            blocked: state(
              'provisioning.blocked',
              'Something keeps usher from ordering, and the check says what. The step’s deadline runs.',
              { obstacleCleared: to('provisioning.requesting') },
              'stepDeadline',
            ),
            waiting: state(
              'provisioning.waiting',
              'Its order is open, and the machines have not all come.',
              {},
              'stepDeadline',
            ),
            fallingBack: state(
              'provisioning.fallingBack',
              'A step has ended. usher cancels its order, and places the next step’s.',
            ),
          },
        },
        ready: {
          description: 'It has its machines.',
          initial: 'provisioned',
          on: {
            capacityLost: to('provisioning.waiting'),
            orderFailed: STEP_ENDED.slice(1),
            retryAsked: to('retry.requested'),
          },
          states: {
            provisioned: state('ready.provisioned', 'Its check turns Ready, and Kueue admits it when every check is.', {
              admitted: to('ready.admitted'),
            }),
            admitted: state(
              'ready.admitted',
              'The job has started, and its pods take over the machines.',
              {},
              'handOver',
            ),
          },
        },
        retry: {
          description: 'An attempt has failed, and there will be another.',
          initial: 'requested',
          states: {
            requested: state('retry.requested', 'A check asks for a retry, so the Workload is evicted.'),
            backoff: state(
              'retry.backoff',
              'It holds no quota, and waits to rejoin its queue.',
              { backoffEnded: to('queued') },
              'backoff',
            ),
          },
        },
        eviction: {
          description: 'It is giving its quota back.',
          initial: 'rejecting',
          states: {
            rejecting: state('eviction.rejecting', 'A check rejects it, so it is marked for deactivation.'),
            deactivating: state('eviction.deactivating', 'It is marked for deactivation, and spec.active turns false.'),
            evicting: state('eviction.evicting', 'It is inactive, so it is evicted.'),
            draining: state(
              'eviction.draining',
              'It is evicted. Kueue releases the quota once its pods have stopped.',
              {
                quotaReleased: [
                  { guard: 'mustBackOff', target: to('retry.backoff') },
                  { guard: 'isInactive', target: to('deactivated') },
                  { target: to('queued') },
                ],
              },
            ),
          },
        },
        reset: state('reset', 'Its checks still answer for a reservation that has ended, and return to Pending.', {
          checksReset: [{ guard: 'isEvicted', target: to('eviction.draining') }, { target: to('queued') }],
        }),
        deactivated: state('deactivated', 'It stays out of its queue until someone reactivates it.', {
          reactivated: to('queued'),
        }),
        // Not a final state, since objects that come late are still swept.
        finished: state('finished', 'The job has ended, and its orders go.'),
      },
    },
    flush: {
      initial: 'idle',
      states: {
        idle: { description: 'No write is wanted.', always: { guard: 'writeDue', target: 'writing' } },
        writing: {
          description: 'A write waits for its turn, or is in flight. No move of the lifecycle cancels it.',
          invoke: {
            id: 'flush',
            src: 'flush',
            input: ({ self }) => ({ latest: () => self.getSnapshot().context as WorkloadContext }),
            onDone: {
              target: 'awaitingView',
              actions: [{ type: 'noteResults', params: ({ event }) => event.output }, 'readView', 'followView'],
            },
          },
        },
        awaitingView: {
          description: 'The write is made, and the watch has yet to show it.',
          always: [
            { guard: 'nothingWanted', target: 'idle' },
            { guard: 'writeDue', target: 'writing' },
            { guard: 'writeFailed', target: 'coolingOff' },
          ],
        },
        coolingOff: {
          description: 'The write failed. It is planned again after a pause, or when an input changes.',
          always: [
            { guard: 'nothingWanted', target: 'idle' },
            { guard: 'writeDue', target: 'writing' },
            { guard: 'viewBehind', target: 'awaitingView' },
          ],
        },
      },
    },
  },
});
