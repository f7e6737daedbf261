/** What the user is looking at. It lives in the URL's fragment, so that links and the back button work. */
import { encode } from './server.ts';

export type Place = Readonly<Partial<Record<'view' | 'workload' | 'state' | 'search' | 'sort' | 'page', string>>>;

export function here(): Place {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function linkTo(change: Place, from: Place = here()): string {
  return `#${encode({ ...from, ...change })}`;
}
