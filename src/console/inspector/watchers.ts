/** The pages that watch an actor. Each has a lease on it, and a mailbox that the page empties. */
import { randomUUID } from 'node:crypto';
import { Problem } from '../site.ts';
import { LEASE_MS, LEASE_TOPIC, MOST_WATCHERS, RENEW_MS, feedTopic, type Channel } from './channel.ts';

const MOST_UNREAD_BYTES = 2 ** 20;

interface Watcher {
  readonly key: string;
  /** Ends it when the page stops asking. */
  readonly expiry: NodeJS.Timeout;
  readonly end: () => void;
  /** The number of the first message in `unread`. */
  first: number;
  readonly unread: string[];
  bytes: number;
}

export interface Delivery {
  readonly messages: readonly string[];
  /** What the page sends next time, to say that it has these. */
  readonly cursor: string;
}

export class Watchers {
  readonly #watchers = new Map<string, Watcher>();

  constructor(private readonly channel: Channel) {}

  /** With no cursor, or one that has lapsed, a new watcher starts from the actor's present snapshot. */
  collect(key: string, cursor = ''): Delivery {
    const [given = '', read] = cursor.split(':');
    const known = this.#watchers.get(given);
    const [id, watcher] = known?.key === key ? [given, known] : this.#start(key);
    watcher.expiry.refresh();
    for (const text of watcher.unread.splice(0, watcher === known ? Number(read) - watcher.first : 0)) {
      watcher.first += 1;
      watcher.bytes -= text.length;
    }
    return { messages: watcher.unread, cursor: `${id}:${watcher.first + watcher.unread.length}` };
  }

  #start(key: string): [id: string, watcher: Watcher] {
    if (this.#watchers.size >= MOST_WATCHERS)
      throw new Problem(429, `${MOST_WATCHERS} inspectors are open; close one.`);
    const id = randomUUID();
    const renew = (): void => this.channel.publish(LEASE_TOPIC, JSON.stringify({ v: 1, watcher: id, key }));
    const renewal = setInterval(renew, RENEW_MS).unref();
    const unsubscribe = this.channel.subscribe(feedTopic(id), (text) => {
      watcher.unread.push(text);
      watcher.bytes += text.length;
      if (watcher.bytes > MOST_UNREAD_BYTES) watcher.end();
    });
    const end = (): void => {
      this.#watchers.delete(id);
      clearInterval(renewal);
      clearTimeout(watcher.expiry);
      unsubscribe();
    };
    const watcher: Watcher = {
      key,
      end,
      expiry: setTimeout(end, 2 * LEASE_MS).unref(),
      first: 0,
      unread: [],
      bytes: 0,
    };
    this.#watchers.set(id, watcher);
    renew();
    return [id, watcher];
  }
}
