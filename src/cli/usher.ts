#!/usr/bin/env node
/** Each command loads its code only when it runs, so that `--help` and a bad flag answer at once. */
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { UserError } from '../util/errors.ts';
import { plain } from '../util/terminal.ts';
import { chaosCommand } from './chaos.ts';
import { demoCommand } from './demo.ts';
import { doctorCommand } from './doctor.ts';
import { explainCommand } from './explain.ts';
import { initCommand } from './init.ts';
import { inspectCommand } from './inspect.ts';
import { listCommand } from './list.ts';
import { machineCommand } from './machine.ts';
import { onCallCommands } from './on-call.ts';
import { reportCommand } from './report.ts';
import { runCommand } from './run.ts';
import { hideSecrets, refuseMisplacedSecrets } from './secrets.ts';
import { shardsCommand } from './shards.ts';

const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string };

const program = new Command('usher')
  .description('The Kueue admission check that gets machines.')
  .version(version)
  .exitOverride()
  .hook('preAction', (_, command) => refuseMisplacedSecrets(command))
  .configureOutput({ outputError: (text, write) => write(`usher: ${asOneSentence(text)}\n`) });

/** Commander says the cause and the cure in two sentences, or leaves the cure out. */
function asOneSentence(text: string): string {
  const line = plain(hideSecrets(text))
    .trim()
    .replace(/^error: /, '');
  const joined = line.replace(/ is invalid\. (\w)/, (_, letter: string) => ` is invalid; ${letter.toLowerCase()}`);
  return joined === line ? `${line.replace(/\.$/, '')}; see --help.` : joined;
}

const commands = [
  initCommand(),
  runCommand(),
  explainCommand(),
  listCommand(),
  ...onCallCommands(),
  reportCommand(),
  inspectCommand(),
  machineCommand(),
  shardsCommand(),
  doctorCommand(),
  demoCommand(),
  chaosCommand(),
];
for (const command of commands) program.addCommand(command.copyInheritedSettings(program));

// `usher list | head` is no failure.
process.stdout.on('error', () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && 2;
  else if (error instanceof UserError) {
    console.error(`usher: ${plain(hideSecrets(error.message))}`);
    process.exitCode = 1;
  } else throw error;
}
// A command has ended when its action has, whatever sockets are still open. A pipe must drain first.
process.stdout.write('', () => process.exit());
