import { Command } from 'commander';
import type { UsualWait } from '../commands/explain/explanation.ts';
import type { ReadOptions } from '../commands/explain/reader.ts';
import type { NatsSettings } from '../sharding/nats-credentials.ts';
import type { StoredView } from '../store/store.ts';
import type { HistoryRecord } from '../telemetry/history/records.ts';
import { messageOf } from '../util/errors.ts';
import { json, plain } from '../util/terminal.ts';
import { outputOption, withNatsOptions } from './options.ts';
import { targetArgument, withReadOptions } from './target.ts';

interface Past {
  readonly history?: HistoryRecord[];
  readonly usualWait?: UsualWait;
}

/** The explanation stands without it, so a failure here is only a warning. */
async function pastOf(view: StoredView, waiting: boolean, now: number, settings: NatsSettings): Promise<Past> {
  if (settings.nats.length === 0) return {};
  const [{ withNats }, { HistoryStream }, { usualWait }] = await Promise.all([
    import('../sharding/nats.ts'),
    import('../telemetry/history/stream.ts'),
    import('../commands/report/usual.ts'),
  ]);
  const leaveOut =
    (what: string) =>
    (error: unknown): undefined =>
      void console.error(`usher: the ${what} is left out. ${plain(messageOf(error))}`);
  const past = await withNats(settings, async (connection) => {
    const stream = new HistoryStream(connection, settings.natsPrefix);
    const history = await stream.read(view.workload.uid);
    return {
      history,
      usualWait: waiting ? await usualWait(stream, view, now).catch(leaveOut('usual wait')) : undefined,
    };
  }).catch(leaveOut('history'));
  return past ?? {};
}

async function showExplanation(
  target: string,
  options: ReadOptions & NatsSettings & { output?: string },
): Promise<void> {
  const [{ Reader }, { explain, summarize }, { printExplanation }, { withinRights }] = await Promise.all([
    import('../commands/explain/reader.ts'),
    import('../commands/explain/explain.ts'),
    import('../commands/explain/print.ts'),
    import('../commands/explain/advice.ts'),
  ]);
  const reader = new Reader(options);
  const { view, others } = await reader.find(target);
  if (others.length > 0) console.error(plain(`usher: ${target} also owns ${others.join(', ')}.`));
  const now = reader.client.now();
  const { state, waiting } = summarize(view, now);
  const isGang = waiting && view.orders.some(({ handOverMs }) => handOverMs !== undefined);
  const [{ history, usualWait }, pods, among] = await Promise.all([
    pastOf(view, waiting, now, options),
    state === 'ready.admitted' || state === 'ready.recovering' ? reader.podsOf(view) : undefined,
    state === 'provisioning.inLine' || isGang ? reader.amongOthers(view, now) : undefined,
  ]);
  const told = explain({ ...(among?.view ?? view), pods }, now, among?.others);
  const advice = await Promise.all(told.advice.map((each) => withinRights(reader.client, each)));
  const explanation = { ...told, advice, usualWait };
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
