import { Command, Option } from 'commander';
import { readAsset } from '../util/assets.ts';

export function machineCommand(): Command {
  return new Command('machine')
    .description('print the state chart of a Workload')
    .addOption(new Option('--format <format>', 'output format').choices(['mermaid', 'json', 'svg']).default('mermaid'))
    .action(async ({ format }: { format: string }) => console.log((await readAsset(`chart.${format}`)).trimEnd()));
}
