/** Decoding the body of a watch, which has one JSON event on each line. */
import { ApiError } from './errors.ts';

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

interface ErrorEvent {
  readonly type: 'ERROR';
  readonly object: { code: number; message: string };
}

const NEWLINE = 0x0a;

/** Returns what takes the body's chunks. Lines are cut as bytes, so that each is copied and decoded only once. */
export function eventDecoder<T>(onEvent: (event: WatchEvent<T>) => void): (chunk: Buffer) => void {
  const unfinished: Buffer[] = [];
  return (chunk) => {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      const rest = chunk.subarray(start, end);
      const line = unfinished.length > 0 ? Buffer.concat([...unfinished.splice(0), rest]) : rest;
      if (line.length === 0) continue;
      const event = JSON.parse(line.toString()) as WatchEvent<T> | ErrorEvent;
      if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
      onEvent(event);
    }
    if (start < chunk.length) unfinished.push(chunk.subarray(start));
  };
}
