import { Command, Option } from 'commander';
import { readAsset } from '../assets.ts';
import { json } from '../terminal.ts';

async function showMachine({ format }: { format: 'mermaid' | 'json' | 'svg' }): Promise<void> {
  if (format === 'svg') return console.log((await readAsset('chart.svg')).trimEnd());
  const [{ workloadMachine }, { graphOf }, { toConfig, toMermaid }] = await Promise.all([
    import('../../machines/workload.ts'),
    import('../observability/chart/graph.ts'),
    import('../observability/chart/text.ts'),
  ]);
  console.log(format === 'json' ? json(toConfig(workloadMachine)) : toMermaid(graphOf(workloadMachine)));
}

export function machineCommand(): Command {
  return new Command('machine')
    .description('print the state chart of a Workload')
    .addOption(new Option('--format <format>', 'output format').choices(['mermaid', 'json', 'svg']).default('mermaid'))
    .action(showMachine);
}
