import { Command } from 'commander';
import type { InitOptions } from '../commands/init/init.ts';
import { controllerNameOption, withKubeOptions } from './options.ts';

export function initCommand(): Command {
  return withKubeOptions(new Command('init'))
    .description('print a plan and a check for a ClusterQueue, and change nothing')
    .argument('[queue]', 'the ClusterQueue, if there are several')
    .addOption(controllerNameOption())
    .action(async (queue: string | undefined, options: InitOptions) => {
      console.log(await (await import('../commands/init/init.ts')).init(queue, options));
    });
}
