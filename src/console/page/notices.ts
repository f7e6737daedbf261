/** The banners above the page. */
import { h, render } from './dom.ts';

/** `server` stands for as long as its cause does. `action` is a button's failure. */
const notices: { server?: string; action?: string } = {};

export function notify(kind: keyof typeof notices, text?: string): void {
  // A failure from before the server's state changed is no longer news.
  if (kind === 'server' && text !== notices.server) notices.action = undefined;
  notices[kind] = text;
  const { server, action } = notices;
  render(
    'notices',
    server && h('p', {}, server),
    action && h('p', {}, h('span', {}, action), h('button.small', { 'data-action': 'dismiss' }, 'Dismiss')),
  );
}
