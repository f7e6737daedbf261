/** The same jobs under a scheduler that costs no time and starts each job whole. It shows what the order of jobs alone does. */
import { NODE, NODES, PRIORITIES, type MixedJob } from './jobs.ts';

type Room = { gpus: number; cpus: number };

const [GPUS, CPUS] = Object.values(NODE) as [number, number];
const emptyNodes = (): Room[] => Array.from({ length: NODES }, () => ({ gpus: GPUS, cpus: CPUS }));
const podsIn = (room: Room, job: MixedJob) => Math.min(room.gpus / job.gpus, room.cpus / job.cpus);
const byPriority = (a: MixedJob, b: MixedJob) => PRIORITIES[b.priority] - PRIORITIES[a.priority];

function take(rooms: Room[], nodes: readonly number[], job: MixedJob) {
  for (const node of nodes) rooms[node] = { gpus: rooms[node]!.gpus - job.gpus, cpus: rooms[node]!.cpus - job.cpus };
}

function haveQuota(jobs: readonly MixedJob[]) {
  const total = (resource: keyof Room) => jobs.reduce((sum, job) => sum + job.pods * job[resource], 0);
  return total('gpus') <= 2 * NODES * GPUS && total('cpus') <= 2 * NODES * CPUS;
}

/** The emptiest nodes first, among those whose room is not all kept for jobs ahead. */
function nodesFor(job: MixedJob, free: readonly Room[], unpromised: readonly Room[]) {
  const [left, open, nodes] = [[...free], [...unpromised], [] as number[]];
  while (nodes.length < job.pods) {
    const usable = [...open.keys()].filter((node) => podsIn(open[node]!, job) >= 1);
    const [node] = usable.sort((a, b) => podsIn(left[b]!, job) - podsIn(left[a]!, job));
    if (node === undefined) break;
    for (const rooms of [left, open]) take(rooms, [node], job);
    nodes.push(node);
  }
  const isFree = nodes.length === job.pods && nodes.every((node) => podsIn(left[node]!, job) >= 0);
  return { nodes, isFree };
}

/** When each job finishes, in order. With `keepsRoom`, no job starts on room that one ahead of it waits for. */
export function idealFinishes(jobs: readonly MixedJob[], keepsRoom: boolean) {
  const [queued, waiting] = [new Set(jobs), new Set<MixedJob>()];
  const started: { job: MixedJob; nodes: number[]; end: number }[] = [];
  for (let now = 0; started.length < jobs.length;) {
    const running = started.filter(({ end }) => end > now);
    for (const job of [...queued].filter(({ at }) => at <= now).sort(byPriority))
      if (haveQuota([job, ...waiting, ...running.map((each) => each.job)]) && queued.delete(job)) waiting.add(job);
    const [free, unpromised] = [emptyNodes(), emptyNodes()];
    for (const { job, nodes } of running) take(free, nodes, job);
    for (const job of [...waiting].sort(byPriority)) {
      const { nodes, isFree } = nodesFor(job, free, unpromised);
      if (isFree && waiting.delete(job)) started.push({ job, nodes, end: now + job.work });
      if (isFree || keepsRoom) take(free, nodes, job);
      if (!isFree && keepsRoom) take(unpromised, nodes, job);
    }
    now = Math.min(...[...started.map(({ end }) => end), ...jobs.map(({ at }) => at)].filter((time) => time > now));
  }
  return started.map(({ end }) => end).sort((a, b) => a - b);
}
