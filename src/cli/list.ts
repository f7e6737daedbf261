import { Command, Option } from 'commander';
import { TONES, isWithin } from '../observability/explain/phrases.ts';
import type { ReadOptions } from '../observability/explain/reader.ts';
import { json } from '../terminal.ts';
import { outputOption } from './options.ts';
import { withReadOptions } from './target.ts';

interface ListOptions extends ReadOptions {
  readonly allNamespaces?: boolean;
  readonly state?: string;
  readonly output?: 'json' | 'wide' | 'name';
  readonly headers: boolean;
}

async function showList(options: ListOptions): Promise<void> {
  const [{ Reader }, { summarize }, { printList }] = await Promise.all([
    import('../observability/explain/reader.ts'),
    import('../observability/explain/explain.ts'),
    import('../observability/explain/print.ts'),
  ]);
  const { allNamespaces = false, state, output, headers } = options;
  const reader = new Reader(options);
  const views = await reader.list(allNamespaces);
  const now = Date.now();
  const items = views.map((view) => summarize(view, now)).filter((item) => !state || isWithin(item.state, state));
  if (output === 'json') return console.log(json({ items }));
  if (items.length === 0) {
    const where = allNamespaces ? '' : ` in ${reader.namespace} namespace`;
    return console.error(`No Workloads of usher's found${state ? ` in state ${state}` : ''}${where}.`);
  }
  if (output === 'name') return console.log(items.map(({ name }) => `workload.kueue.x-k8s.io/${name}`).join('\n'));
  console.log(printList(items, { namespaces: allNamespaces, wide: output === 'wide', headers }, now));
}

export function listCommand(): Command {
  const states = new Set(Object.keys(TONES).flatMap((state) => [state.replace(/\..*/, ''), state]));
  const command = new Command('list')
    .description('list usher’s Workloads and their states')
    .option('-A, --all-namespaces', 'list every namespace')
    .addOption(new Option('--state <state>', 'only this state, or the states within it').choices([...states]))
    .addOption(outputOption('json', 'wide', 'name'))
    .option('--no-headers', 'leave out the first line');
  return withReadOptions(command).action(showList);
}
