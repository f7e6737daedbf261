/** `usher skip`, `usher extend` and `usher retry`. */
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import type { Command as OnCallCommand } from '../../machines/rules/view.ts';
import type { OnCallOptions } from '../commands/on-call.ts';
import { UserError } from '../util/errors.ts';
import { plain } from '../util/terminal.ts';
import { duration, printableName } from './options.ts';
import { targetArgument, withReadOptions } from './target.ts';

const LONGEST_EXTENSION_MS = 365 * 86_400_000;

function extension(value: string): OnCallCommand['by'] {
  const milliseconds = duration(value);
  if (milliseconds < 1_000 || milliseconds > LONGEST_EXTENSION_MS || value.length > 32)
    throw new InvalidArgumentError('Give from 1s to 365d.');
  return { text: value.trim(), milliseconds };
}

async function send(
  target: string,
  command: Pick<OnCallCommand, 'verb' | 'by' | 'to'>,
  options: OnCallOptions,
): Promise<void> {
  const { sendCommand } = await import('../commands/on-call.ts');
  const { workload, done, message } = await sendCommand(target, command, options);
  if (!done) throw new UserError(`Nothing was done to ${workload}: ${message}.`);
  console.log(plain(`${workload}: ${message}.`));
}

function onCallCommand(verb: OnCallCommand['verb'], description: string): Command {
  const timeout = new Option('--timeout <duration>', 'how long to wait for a worker to act').argParser(duration);
  return withReadOptions(new Command(verb))
    .description(description)
    .addArgument(targetArgument())
    .addOption(timeout.default(20_000, '20s'));
}

export function onCallCommands(): Command[] {
  return [
    onCallCommand('skip', 'end the step that a Workload waits at')
      .option('--to <step>', 'the name or number of a later step to go on at', printableName)
      .action((name, options) => send(name, { verb: 'skip', to: options.to }, options)),
    onCallCommand('extend', 'give the present step longer, and keep its order')
      .addArgument(new Argument('<duration>', 'the time to add, such as 2h').argParser(extension))
      .action((name, by, options) => send(name, { verb: 'extend', by }, options)),
    onCallCommand('retry', 'end a backoff now, or reactivate a rejected Workload').action((name, options) =>
      send(name, { verb: 'retry' }, options),
    ),
  ];
}
