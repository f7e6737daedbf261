/** Faults of one worker, or of the fleet. */
import type { Relay } from '../../sandbox/index.ts';
import type { Member } from '../fleet.ts';
import type { FaultContext, FaultsOf } from './fault.ts';

const SKEW_MINUTES = 10;

async function partition(context: FaultContext, relaysOf: (victim: Member) => readonly Relay[]): Promise<void> {
  const { fleet, random, announce, wait } = context;
  const victim = random.pick(fleet.members);
  const how = random.pick(['reset', 'stall'] as const);
  announce(
    `${victim.id}, ${how === 'reset' ? 'with its connections broken' : 'with its traffic held and delivered late'}`,
  );
  for (const relay of relaysOf(victim)) relay.cut(how);
  await wait(3, 8);
  for (const relay of relaysOf(victim)) relay.mend();
}

export const WORKER_FAULTS: FaultsOf<'workers'> = {
  kill: async ({ fleet, random, announce, wait }) => {
    const victim = random.pick(fleet.members);
    const id = random.pick([victim.id, undefined]);
    announce(`${victim.id}, ${id ? 'restarted under its id' : 'replaced by another'}`);
    await fleet.end(victim, 'kill');
    await wait(0, 4);
    await fleet.start({ id });
  },
  stop: async ({ fleet, random, announce }) => {
    const victim = random.pick(fleet.members);
    announce(victim.id);
    await fleet.end(victim, 'stop');
    await fleet.start();
  },
  pause: async ({ fleet, random, announce, wait }) => {
    const victim = random.pick(fleet.members);
    announce(victim.id);
    const before = fleet.statuses.get(victim.id)?.at(-1);
    victim.process.signal('SIGSTOP');
    fleet.note(victim.id, { state: 'paused' });
    await wait(3, 10);
    fleet.note(victim.id, { state: before?.state });
    victim.process.signal('SIGCONT');
  },
  scale: async ({ fleet, random, announce, wait }) => {
    announce(`up to ${fleet.members.length + 2} workers, and down again`);
    await Promise.all([fleet.start(), fleet.start()]);
    await wait(1, 3);
    await Promise.all([1, 2].map(() => fleet.end(random.pick(fleet.members), 'stop')));
  },
  'rolling-restart': async ({ fleet, announce }) => {
    announce(`${fleet.members.length} workers`);
    for (const old of [...fleet.members]) {
      await fleet.start();
      await fleet.end(old, 'stop');
    }
  },
  'cut-nats': (context) => partition(context, ({ toNats }) => toNats),
  'cut-api': (context) => partition(context, ({ toApiServer }) => [toApiServer]),
  'clock-skew': async ({ fleet, random, announce, wait }) => {
    const sign = random.pick([1, -1]);
    announce(`one more worker, with its clock ${SKEW_MINUTES} minutes ${sign > 0 ? 'ahead' : 'behind'}`);
    const skewed = await fleet.start({ clockAheadMs: sign * SKEW_MINUTES * 60_000 });
    await wait(5, 10);
    await fleet.end(skewed, 'stop');
  },
};
