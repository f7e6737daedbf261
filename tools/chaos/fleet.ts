/** The workers of a run. Each reaches NATS and the API server through relays of its own, which can be cut. */
import { startRelay, startWorker, type Cluster, type Nats, type Relay, type WorkerProcess } from '../sandbox/index.ts';
import { WORKER_USER } from './permissions.ts';

/** What a worker has logged of itself, from this time on. */
export interface WorkerStatus {
  readonly at: number;
  readonly state: string;
  readonly shards: number;
}

export interface Member {
  readonly id: string;
  readonly process: WorkerProcess;
  readonly toApiServer: Relay;
  readonly toNats: readonly Relay[];
}

interface StartOptions {
  /** A restarted container keeps its id; a new pod does not. */
  readonly id?: string;
  readonly clockAheadMs?: number;
}

export class Fleet {
  readonly members: Member[] = [];
  readonly statuses = new Map<string, WorkerStatus[]>();
  /** A worker that exits unasked, or with a failure when it is asked, fails the run. */
  readonly crashes: string[] = [];
  #started = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly nats: Nats,
  ) {}

  /** Resolves when it is ready, or has crashed. */
  async start({ id = `worker-${++this.#started}`, clockAheadMs }: StartOptions = {}): Promise<Member> {
    const toApiServer = await startRelay(this.cluster.server);
    const toNats = await Promise.all(this.nats.urls.map(startRelay));
    const process = await startWorker({
      kubeconfig: this.cluster.kubeconfigFor(WORKER_USER, toApiServer.url),
      clockAheadMs,
      args: ['--worker-id', id, '--nats', toNats.map(({ url }) => url).join()],
    });
    const member = { id, process, toApiServer, toNats };
    this.members.push(member);
    this.note(id, { state: 'syncing', shards: 0 });
    process.onLine((line) => {
      if (/"msg":"(worker state|shards assigned)"/.test(line)) this.note(id, JSON.parse(line) as Partial<WorkerStatus>);
    });
    void process.exited.then(async () => {
      if (this.#remove(member)) this.#crashed(member);
      this.note(id, { state: 'gone', shards: 0 });
      await Promise.all([toApiServer, ...toNats].map((relay) => relay.stop()));
    });
    await process.ready().catch((error: unknown) => {
      if (process.running()) throw error;
    });
    return member;
  }

  async end(member: Member, how: 'kill' | 'stop'): Promise<void> {
    if (!this.#remove(member)) return;
    const exit = await member.process[how]();
    if (exit && exit.code !== 0) this.#crashed(member);
  }

  async killAll(): Promise<void> {
    await Promise.all([...this.members].map((member) => this.end(member, 'kill')));
  }

  /** What is left out stays as it was. */
  note(id: string, { state, shards }: Partial<WorkerStatus>): void {
    const statuses = this.statuses.get(id) ?? [];
    const last = statuses.at(-1);
    statuses.push({ at: Date.now(), state: state ?? last?.state ?? '', shards: shards ?? last?.shards ?? 0 });
    this.statuses.set(id, statuses);
  }

  #remove(member: Member): boolean {
    const index = this.members.indexOf(member);
    return index >= 0 && this.members.splice(index, 1).length > 0;
  }

  #crashed({ id, process }: Member): void {
    this.crashes.push([`${id} did not end cleanly:`, ...process.logs.slice(-10)].join('\n'));
  }
}
