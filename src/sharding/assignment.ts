/** Rendezvous hashing: every worker that knows the same members works out the same owners, with no agreement. */
import { hash } from 'node:crypto';

export const DEFAULT_SHARDS = 256;
export const MOST_SHARDS = 4_096;

/** FNV-1a with a final mix, since it runs for every Workload at each handover. Workers must agree on it across releases. */
export function shardOf(key: string, shards: number): number {
  let h = 0x811c9dc5;
  for (let index = 0; index < key.length; index++) h = Math.imul(h ^ key.charCodeAt(index), 0x01000193);
  h = Math.imul(h ^ (h >>> 16), 0x85ebca6b);
  return ((h ^ (h >>> 13)) >>> 0) % shards;
}

export class Assignment {
  /** For each shard, the members from its owner down. */
  readonly #ranking: readonly (readonly string[])[];
  readonly owned: readonly number[];

  constructor(
    readonly self: string,
    readonly members: readonly string[],
    readonly shards: number,
  ) {
    this.#ranking = Array.from({ length: shards }, (_, shard) =>
      members
        .map((id) => ({ id, score: hash('sha256', `${shard}/${id}`) }))
        .sort((a, b) => (a.score < b.score ? 1 : -1))
        .map(({ id }) => id),
    );
    this.owned = this.#ranking.flatMap(([owner], shard) => (owner === self ? shard : []));
  }

  ownerOf(key: string): string | undefined {
    return this.#ranking[shardOf(key, this.shards)]?.[0];
  }

  owns(key: string): boolean {
    return this.ownerOf(key) === this.self;
  }

  /** 0 for the owner, 1 for the next in line. */
  rankOf(key: string): number {
    return this.#ranking[shardOf(key, this.shards)]?.indexOf(this.self) ?? 0;
  }
}
