/** What the user is looking at. It lives in the URL's fragment, so that links and the back button work. */
import { encode } from './server.ts';

export type Route = Readonly<Partial<Record<'view' | 'workload' | 'state' | 'search' | 'sort' | 'page', string>>>;

export function here(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function linkTo(change: Route, from: Route = here()): string {
  return `#${encode({ ...from, ...change })}`;
}

/** The attributes of a link that changes part of the route. */
export function link(change: Route): { href: string; 'data-change': string } {
  const entries = Object.entries(change).map(([name, value = '']) => [name, value]);
  return { href: linkTo(change), 'data-change': String(new URLSearchParams(entries)) };
}

/** A link is drawn again only with the server's next answer, so its change is applied to the route as it is at the click. */
export function serveLinks(): void {
  document.addEventListener('click', ({ target }) => {
    const anchor = (target as Element).closest<HTMLAnchorElement>('a[data-change]');
    if (anchor) anchor.href = linkTo(Object.fromEntries(new URLSearchParams(anchor.dataset.change)));
  });
}
