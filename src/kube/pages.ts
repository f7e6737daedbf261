/** Reading a list page by page, with the server making the next page while we parse this one. */
import { setImmediate } from 'node:timers/promises';

export interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
}

const METADATA_BYTES = 2_048;
/** A built-in kind has the list's metadata before the items, and a custom resource after them. */
const AT_START = /^\{[^{]*"metadata":\{[^{}]*"continue":"([\w-]+)"/;
const AT_END = /"metadata":\{"continue":"([\w-]+)"[^{}]*\}\}\s*$/;

/** Only a guess, which the parsed page confirms. */
function guessToken(text: string): string | undefined {
  return (AT_START.exec(text.slice(0, METADATA_BYTES)) ?? AT_END.exec(text.slice(-METADATA_BYTES)))?.[1];
}

export async function* readPages<T>(fetchPage: (token?: string) => Promise<string>): AsyncGenerator<Page<T>> {
  let next: Promise<string> | undefined;
  const startFetching = (token?: string): void => {
    next = token ? fetchPage(token) : undefined;
    // The reader may stop before it wants that page.
    next?.catch(() => undefined);
  };
  const parse = async (text: string): Promise<Page<T>> => {
    const guess = guessToken(text);
    startFetching(guess);
    // The request leaves only once the event loop has turned.
    if (guess) await setImmediate();
    const page = JSON.parse(text) as Page<T>;
    if ((page.metadata.continue || undefined) !== guess) startFetching(page.metadata.continue);
    return page;
  };
  next = fetchPage();
  while (next) yield await next.then(parse);
}
