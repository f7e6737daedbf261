/** The workers of a run. Each reaches NATS and the API server through relays of its own, which can be cut. */
import { startRelay, startWorker, type Cluster, type Nats, type Relay, type WorkerProcess } from '../sandbox/index.ts';

/** What a worker has logged of itself, from this time on. */
export interface Tenure {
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

export class Crew {
  readonly members: Member[] = [];
  readonly tenures = new Map<string, Tenure[]>();
  /** A worker that exits unasked, or with a failure when it is asked, fails the run. */
  readonly crashes: string[] = [];
  #hired = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly nats: Nats,
  ) {}

  /** Resolves when it is ready, or has crashed. A restarted container keeps its `id`; a new pod does not. */
  async hire(id = `worker-${++this.#hired}`): Promise<string> {
    const toApiServer = await startRelay(this.cluster.server);
    const toNats = await Promise.all(this.nats.urls.map(startRelay));
    const process = await startWorker({
      kubeconfig: this.cluster.kubeconfigFor('usher', toApiServer.url),
      args: ['--worker-id', id, '--nats', toNats.map(({ url }) => url).join()],
    });
    const member = { id, process, toApiServer, toNats };
    this.members.push(member);
    this.note(id, { state: 'syncing', shards: 0 });
    process.onLine((line) => {
      if (/"msg":"(worker state|shards assigned)"/.test(line)) this.note(id, JSON.parse(line) as Partial<Tenure>);
    });
    void process.exited.then(async () => {
      if (this.#remove(member)) this.#crashed(member);
      this.note(id, { state: 'gone', shards: 0 });
      await Promise.all([toApiServer, ...toNats].map((relay) => relay.stop()));
    });
    await process.ready().catch((error: unknown) => {
      if (process.running()) throw error;
    });
    return id;
  }

  async dismiss(member: Member, how: 'kill' | 'stop'): Promise<void> {
    if (!this.#remove(member)) return;
    const exit = await member.process[how]();
    if (exit && exit.code !== 0) this.#crashed(member);
  }

  async killAll(): Promise<void> {
    await Promise.all([...this.members].map((member) => this.dismiss(member, 'kill')));
  }

  /** What is left out stays as it was. */
  note(id: string, { state, shards }: Partial<Tenure>): void {
    const tenures = this.tenures.get(id) ?? [];
    const last = tenures.at(-1);
    tenures.push({ at: Date.now(), state: state ?? last?.state ?? '', shards: shards ?? last?.shards ?? 0 });
    this.tenures.set(id, tenures);
  }

  #remove(member: Member): boolean {
    const index = this.members.indexOf(member);
    return index >= 0 && this.members.splice(index, 1).length > 0;
  }

  #crashed({ id, process }: Member): void {
    this.crashes.push([`${id} did not end cleanly:`, ...process.logs.slice(-10)].join('\n'));
  }
}
