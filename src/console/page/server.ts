/** Talking to the process that served this page. */
export type Query = Readonly<Record<string, string | undefined>>;

const TIMEOUT_MS = 15_000;

/** No answer came, so what the page shows may still be true. */
export class Unreachable extends Error {}

export function encode(query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return new URLSearchParams(given).toString().replaceAll('%2F', '/');
}

/** Never rejects: a failure is something to show. */
export async function call<T>(path: string, query: Query = {}, method = 'GET'): Promise<T | Error> {
  try {
    const response = await fetch(`api/${path}?${encode(query)}`, { method, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const body: unknown = await response.json();
    return response.ok ? (body as T) : new Error((body as { error: string }).error);
  } catch {
    return new Unreachable('The console’s server cannot be reached, so this may be out of date. Still trying.');
  }
}

/** Asks again and again while the tab is visible. Returns what asks at once, dropping any answer under way. */
export function poll<T>(everyMs: number, ask: () => Promise<T>, show: (answer: T) => void): () => void {
  let round = 0;
  let timer: number | undefined;
  const run = async (): Promise<void> => {
    const mine = ++round;
    window.clearTimeout(timer);
    const answer = await ask();
    if (mine !== round) return;
    if (!document.hidden) timer = window.setTimeout(run, everyMs);
    show(answer);
  };
  document.addEventListener('visibilitychange', () => document.hidden || run());
  void run();
  return () => void run();
}
