import { Command, Option } from 'commander';
import { loadTool } from './tools.ts';
import { inspectorUrlOption } from './inspect.ts';
import { address } from './options.ts';

export function demoCommand(): Command {
  return new Command('demo')
    .description('show usher at work on a local cluster of its own')
    .addOption(
      new Option('--console <host:port>', 'where to serve the console')
        .argParser(address)
        .default(address('0'), 'a free port on loopback'),
    )
    .addOption(inspectorUrlOption())
    .option('--exit', 'stop after the stories, without waiting for Ctrl-C')
    .action(async (options) => (await loadTool(import('../../tools/demo/demo.ts'))).runDemo(options));
}
