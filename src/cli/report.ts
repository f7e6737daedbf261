import { Command, InvalidArgumentError, Option } from 'commander';
import type { Report } from '../commands/report/report.ts';
import type { NatsSettings } from '../sharding/nats-credentials.ts';
import { parseDuration } from '../util/duration.ts';
import { UserError } from '../util/errors.ts';
import { json } from '../util/terminal.ts';
import { flag, matching, outputOption, wholeNumber, withNatsOptions } from './options.ts';

const DAY_MS = 86_400_000;
const MOST_DAYS = 3_650;

const FORMATS = {
  text: async (report: Report) => (await import('../commands/report/text.ts')).reportText(report),
  json: async (report: Report) => json(report),
  csv: async (report: Report) => (await import('../commands/report/csv.ts')).reportCsv(report),
  html: async (report: Report) => (await import('../commands/report/html.ts')).reportHtml(report),
};

interface ReportOptions extends NatsSettings {
  readonly since: number;
  readonly resource?: readonly string[];
  readonly queue?: string;
  readonly output: keyof typeof FORMATS;
}

function period(value: string): number {
  const milliseconds = parseDuration(value.trim());
  if (!milliseconds || milliseconds > MOST_DAYS * DAY_MS)
    throw new InvalidArgumentError(`Give a duration such as 90m, 12h or 7d, of at most ${MOST_DAYS}d.`);
  return milliseconds;
}

/** The flags of `run` that decide how far back a report can go. */
export function withRetentionOptions(command: Command): Command {
  const retention = (value: string): number => {
    if (period(value) < DAY_MS) throw new InvalidArgumentError('Give at least 1d.');
    return period(value);
  };
  return command
    .addOption(
      flag('--history-retention <duration>', 'how long history is kept (a new stream: 7d)').argParser(retention),
    )
    .addOption(
      flag('--history-size <MiB>', 'how much history is kept (a new stream: 256)').argParser(wholeNumber(1, 2 ** 20)),
    );
}

async function showReport(options: ReportOptions): Promise<void> {
  if (options.nats.length === 0)
    throw new UserError('The report is made from the history that workers keep in NATS; give --nats or USHER_NATS.');
  const [{ withNats }, { HistoryStream }, { JobWaits }, { reportOf }] = await Promise.all([
    import('../sharding/nats.ts'),
    import('../telemetry/history/stream.ts'),
    import('../commands/report/job-waits.ts'),
    import('../commands/report/report.ts'),
  ]);
  const jobWaits = new JobWaits();
  const extent = await withNats(options, (connection) =>
    new HistoryStream(connection, options.natsPrefix).scan((record) => jobWaits.add(record)),
  );
  if (!extent)
    throw new UserError(
      `This NATS has no history under the prefix "${options.natsPrefix}"; give the workers' --nats and --nats-prefix.`,
    );
  const until = Date.now();
  const { since, resource: resources, queue } = options;
  const report = reportOf(jobWaits, extent, { from: until - since, until, resources, queue });
  if (report.warning) console.error(`usher: ${report.warning}`);
  console.log(await FORMATS[options.output](report));
}

export function reportCommand(): Command {
  const resourceName = matching(/^[\w.-]+\/[\w.-]+$/, 'Give an extended resource, such as nvidia.com/gpu.');
  const command = new Command('report')
    .description('report how long jobs waited for machines, what that held idle, and what they ran on')
    .addOption(new Option('--since <duration>', 'how far back to look').argParser(period).default(period('7d'), '7d'))
    .addOption(
      new Option(
        '--resource <name>',
        'count this as an accelerator, in place of the known kinds; may be repeated',
      ).argParser((name, earlier: string[] = []) => [...earlier, resourceName(name)]),
    )
    .option('--queue <name>', 'count only this ClusterQueue')
    .addOption(outputOption(...Object.keys(FORMATS)).default('text'));
  return withNatsOptions(command).action(showReport);
}
