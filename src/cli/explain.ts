import { Command } from 'commander';
import { messageOf } from '../errors.ts';
import type { ReadOptions } from '../observability/explain/reader.ts';
import type { HistoryRecord } from '../observability/history/records.ts';
import type { NatsSettings } from '../sharding/nats.ts';
import { json, plain } from '../terminal.ts';
import { outputOption, withNatsOptions } from './options.ts';
import { targetArgument, withReadOptions } from './target.ts';

/** The explanation stands without it, so a failure here is only a warning. */
async function historyOf(uid: string, settings: NatsSettings): Promise<HistoryRecord[] | undefined> {
  if (settings.nats.length === 0) return undefined;
  const [{ withNats }, { HistoryStream }] = await Promise.all([
    import('../sharding/nats.ts'),
    import('../observability/history/stream.ts'),
  ]);
  try {
    return await withNats(settings, (connection) => new HistoryStream(connection, settings.natsPrefix).read(uid));
  } catch (error) {
    console.error(`usher: the history is left out. ${plain(messageOf(error))}`);
    return undefined;
  }
}

async function showExplanation(
  target: string,
  options: ReadOptions & NatsSettings & { output?: string },
): Promise<void> {
  const [{ Reader }, { explain }, { printExplanation }] = await Promise.all([
    import('../observability/explain/reader.ts'),
    import('../observability/explain/explain.ts'),
    import('../observability/explain/print.ts'),
  ]);
  const { view, others } = await new Reader(options).find(target);
  if (others.length > 0) console.error(plain(`usher: ${target} also owns ${others.join(', ')}.`));
  const history = await historyOf(view.workload.uid, options);
  const now = Date.now();
  const explanation = explain(view, now);
  console.log(
    options.output === 'json' ? json({ ...explanation, history }) : printExplanation(explanation, history, now),
  );
}

export function explainCommand(): Command {
  return withNatsOptions(withReadOptions(new Command('explain').addOption(outputOption('json'))))
    .description('say why a Workload is waiting, and what happens next')
    .addArgument(targetArgument())
    .action(showExplanation);
}
