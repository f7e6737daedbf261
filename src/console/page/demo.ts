/** The demo's buttons, and its form. */
import { byId, h, render } from './dom.ts';
import { notify } from './notices.ts';
import { here, linkTo } from './route.ts';
import { Unreachable, call } from './server.ts';

const dialog = byId('compose') as HTMLDialogElement;
/** Names one opening of the form. The server makes one Workload for it, however often it is sent. */
let ticket = '';

async function compose(): Promise<void> {
  if (dialog.open) return;
  ticket = crypto.getRandomValues(new Uint32Array(4)).join('-');
  render('compose-error');
  dialog.showModal();
  const queues = await call<string[]>('demo/queues');
  if (!(queues instanceof Error)) render('queues', ...queues.map((value) => h('option', { value })));
}

async function submit(form: HTMLFormElement): Promise<void> {
  const queue = String(new FormData(form).get('queue'));
  const answer = await call<{ workload: string }>('demo/submit', { queue, ticket }, 'POST');
  if (answer instanceof Error)
    return render(
      'compose-error',
      answer instanceof Unreachable ? 'The demo did not answer. Try again.' : answer.message,
    );
  dialog.close();
  // No filter may hide it.
  location.hash = linkTo({ workload: answer.workload }, {});
}

export function serveDemoButtons(): void {
  dialog.addEventListener('submit', (event) => {
    event.preventDefault();
    void submit(event.target as HTMLFormElement);
  });
  document.addEventListener('click', async ({ target }) => {
    const { action, worker } = (target as Element).closest('button')?.dataset ?? {};
    if (action === 'compose') await compose();
    if (action === 'cancel') dialog.close();
    if (action === 'dismiss') notify('action');
    if (action !== 'fail' && action !== 'kill') return;
    const answer = await call(`demo/${action}`, { worker, workload: here().workload }, 'POST');
    // The page has a banner of its own for a server that is away.
    notify('action', answer instanceof Error && !(answer instanceof Unreachable) ? answer.message : undefined);
  });
}
