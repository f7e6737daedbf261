import { Command, Option } from 'commander';
import type { DoctorOptions } from '../commands/doctor/examine.ts';
import type { Finding } from '../commands/doctor/findings.ts';
import { json, paint, plain, table } from '../util/terminal.ts';
import { duration, matching, outputOption, withIdentityOptions, withKubeOptions, withNatsOptions } from './options.ts';

const COLOURS = { ok: 'green', skipped: 'gray', warning: 'yellow', error: 'red' } as const;

function rowsOf({ level, topic, message, cure }: Finding): string[][] {
  const row = [paint(COLOURS[level], level), topic, plain(message)];
  return cure === undefined ? [row] : [row, ['', '', `${paint('bold', 'Cure:')} ${plain(cure)}`]];
}

async function doctor(options: DoctorOptions & { strict?: boolean; output?: string }): Promise<void> {
  const findings = await (await import('../commands/doctor/examine.ts')).examine(options);
  const passed = !findings.some(({ level }) => level === 'error' || (options.strict && level === 'warning'));
  console.log(options.output === 'json' ? json({ passed, findings }) : table(findings.flatMap(rowsOf)));
  if (!passed) process.exitCode = 1;
}

export function doctorCommand(): Command {
  return withNatsOptions(withIdentityOptions(withKubeOptions(new Command('doctor'))))
    .description('examine an installation, and change nothing')
    .addOption(
      new Option('--service-account <namespace/name>', 'whose permissions to review (default: the caller’s)').argParser(
        matching(/^[a-z0-9-]+\/[a-z0-9.-]+$/, 'Give NAMESPACE/NAME, such as usher-system/usher.'),
      ),
    )
    .addOption(
      new Option('--patience <duration>', 'how long a wait may last before it is a fault')
        .argParser(duration)
        .default(120_000, '2m'),
    )
    .option('--removal', 'examine only whether the workers can be removed')
    .option('--strict', 'exit with 1 on a warning too')
    .addOption(outputOption('json'))
    .action(doctor);
}
