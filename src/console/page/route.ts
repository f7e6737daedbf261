/** What the user is looking at. It lives in the URL's fragment, so that links and the back button work. */
import { encode } from './server.ts';

export type Route = Readonly<Partial<Record<'view' | 'workload' | 'state' | 'search' | 'sort' | 'page', string>>>;

export function here(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function linkTo(change: Route, from: Route = here()): string {
  return `#${encode({ ...from, ...change })}`;
}
