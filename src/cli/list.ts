import { Command, Option } from 'commander';
import type { Summary } from '../commands/explain/explanation.ts';
import { TONES, isWithin } from '../commands/explain/phrases.ts';
import type { ReadOptions } from '../commands/explain/reader.ts';
import { SORTS, comparing, type Sort, type Sortable } from '../commands/explain/sorting.ts';
import { json } from '../util/terminal.ts';
import { outputOption } from './options.ts';
import { withReadOptions } from './target.ts';

interface ListOptions extends ReadOptions {
  readonly allNamespaces?: boolean;
  readonly state?: string;
  readonly sortBy: Sort;
  readonly output?: 'json' | 'wide' | 'name';
  readonly headers: boolean;
}

function sortable({ namespace, name, createdAt, waitSeconds, since }: Summary): Sortable {
  const entered = since === undefined ? undefined : Date.parse(since);
  return { key: `${namespace}/${name}`, createdAt: Date.parse(createdAt), waitSeconds, since: entered };
}

async function showList(options: ListOptions): Promise<void> {
  const [{ Reader }, { summarize }, { printList }] = await Promise.all([
    import('../commands/explain/reader.ts'),
    import('../commands/explain/explain.ts'),
    import('../commands/explain/print.ts'),
  ]);
  const { allNamespaces = false, state, output, headers } = options;
  const reader = new Reader(options);
  const views = await reader.list(allNamespaces);
  const now = reader.client.now();
  const compare = comparing(options.sortBy);
  const items = views
    .map((view) => summarize(view, now))
    .filter((item) => !state || isWithin(item.state, state))
    .sort((a, b) => compare(sortable(a), sortable(b)));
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
    .addOption(new Option('--sort-by <column>', 'the longest or newest first').choices(SORTS).default('name'))
    .addOption(outputOption('json', 'wide', 'name'))
    .option('--no-headers', 'leave out the first line');
  return withReadOptions(command).action(showList);
}
