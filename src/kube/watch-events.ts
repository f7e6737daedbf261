/** Decoding the body of a watch. */
import { StringDecoder } from 'node:string_decoder';
import { ApiError } from './errors.ts';

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

interface ErrorEvent {
  readonly type: 'ERROR';
  readonly object: { code: number; message: string };
}

export async function* watchEvents<T>(body: AsyncIterable<Buffer>): AsyncGenerator<WatchEvent<T>> {
  const decoder = new StringDecoder();
  let rest = '';
  for await (const chunk of body) {
    // Not readline: it also ends a line at U+2028, which JSON may hold bare.
    const lines = (rest + decoder.write(chunk)).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines.filter(Boolean)) {
      const event = JSON.parse(line) as WatchEvent<T> | ErrorEvent;
      if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
      yield event;
    }
  }
}
