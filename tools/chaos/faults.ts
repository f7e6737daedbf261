/** The faults, and their seeded order. Each mends what it broke before it returns. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Nats, Relay } from '../sandbox/index.ts';
import type { Crew, Member } from './crew.ts';
import { LANES, type FaultName, type Lane } from '../../src/cli/fault-names.ts';
import { Random } from './random.ts';

export interface Targets {
  readonly cluster: Cluster;
  readonly nats: Nats;
  readonly crew: Crew;
}

export interface Injected {
  readonly name: FaultName;
  readonly lane: Lane;
  readonly detail: string;
  readonly from: number;
  to?: number;
}

interface Scene extends Targets {
  readonly random: Random;
  readonly victim: Member;
  readonly announce: (detail: string) => void;
  /** Between so many seconds. */
  readonly hold: (least: number, most: number) => Promise<void>;
}

async function partition({ random, victim, announce, hold }: Scene, relays: readonly Relay[]): Promise<void> {
  const how = random.pick(['reset', 'stall'] as const);
  announce(
    `${victim.id}, ${how === 'reset' ? 'with its connections broken' : 'with its traffic held and delivered late'}`,
  );
  for (const relay of relays) relay.cut(how);
  await hold(3, 8);
  for (const relay of relays) relay.mend();
}

async function wipe({ nats, announce, hold }: Scene, nodes: number[]): Promise<void> {
  announce(`node ${nodes.join(', ')}, with the data`);
  await Promise.all(nodes.map((node) => nats.stopNode(node, { wipe: true })));
  await hold(2, 10);
  await Promise.all(nodes.map((node) => nats.startNode(node)));
}

const FAULTS: Readonly<Record<FaultName, (scene: Scene) => Promise<void>>> = {
  kill: async ({ crew, random, victim, announce, hold }) => {
    const id = random.pick([victim.id, undefined]);
    announce(`${victim.id}, ${id ? 'restarted under its id' : 'replaced by another'}`);
    await crew.dismiss(victim, 'kill');
    await hold(0, 4);
    await crew.hire(id);
  },
  stop: async ({ crew, victim, announce }) => {
    announce(victim.id);
    await crew.dismiss(victim, 'stop');
    await crew.hire();
  },
  pause: async ({ crew, victim, announce, hold }) => {
    announce(victim.id);
    const before = crew.tenures.get(victim.id)?.at(-1);
    victim.process.signal('SIGSTOP');
    crew.note(victim.id, { state: 'paused' });
    await hold(3, 10);
    crew.note(victim.id, { state: before?.state });
    victim.process.signal('SIGCONT');
  },
  scale: async ({ crew, random, announce, hold }) => {
    announce(`up to ${crew.members.length + 2} workers, and down again`);
    await Promise.all([crew.hire(), crew.hire()]);
    await hold(1, 3);
    await Promise.all([1, 2].map(() => crew.dismiss(random.pick(crew.members), 'stop')));
  },
  'rolling-restart': async ({ crew, announce }) => {
    announce(`${crew.members.length} workers`);
    for (const old of [...crew.members]) {
      await crew.hire();
      await crew.dismiss(old, 'stop');
    }
  },
  'cut-nats': (scene) => partition(scene, scene.victim.toNats),
  'cut-api': (scene) => partition(scene, [scene.victim.toApiServer]),
  'nats-node': (scene) => wipe(scene, [scene.random.pick([...scene.nats.urls.keys()])]),
  'nats-all': (scene) => wipe(scene, [...scene.nats.urls.keys()]),
  'api-restart': async ({ cluster, announce, hold }) => {
    announce('killed, and started again');
    await cluster.restartApiServer(() => hold(0, 2));
  },
};

/** Seconds between two faults of a lane. */
const CALM: Readonly<Record<Lane, readonly [number, number]>> = { workers: [0.5, 3], servers: [4, 14] };

export interface Schedule {
  readonly seed: number;
  readonly duration: number;
  readonly faults: readonly FaultName[];
}

/** The lanes run side by side, so that a worker also dies while NATS is down. */
export async function injectFaults(
  targets: Targets,
  schedule: Schedule,
  onFault: (fault: Injected) => void,
): Promise<void> {
  const end = Date.now() + schedule.duration;
  const run = async (lane: Lane): Promise<void> => {
    const names = LANES[lane].filter((name) => schedule.faults.includes(name));
    const random = new Random(schedule.seed, lane);
    const hold: Scene['hold'] = (least, most) => sleep(1_000 * random.between(least, most));
    const deck = random.deck(names);
    while (names.length > 0 && targets.crew.crashes.length === 0) {
      await sleep(Math.max(0, Math.min(1_000 * random.between(...CALM[lane]), end - Date.now())));
      if (Date.now() >= end) return;
      const name = deck.next().value;
      let fault: Injected | undefined;
      const announce = (detail: string): void => onFault((fault = { name, lane, detail, from: Date.now() }));
      await FAULTS[name]({ ...targets, random, victim: random.pick(targets.crew.members), announce, hold });
      if (fault) fault.to = Date.now();
    }
  };
  await Promise.all([run('workers'), run('servers')]);
}
