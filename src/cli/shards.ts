import { Command } from 'commander';
import { formatDuration } from '../../machines/rules/text.ts';
import type { NatsSettings } from '../sharding/nats-credentials.ts';
import { UserError } from '../util/errors.ts';
import { json, plain, table } from '../util/terminal.ts';
import { outputOption, withNatsOptions } from './options.ts';

async function showShards(options: NatsSettings & { output?: string }): Promise<void> {
  const [{ withNats }, { surveyWorkers }, { shardsHeld }] = await Promise.all([
    import('../sharding/nats.ts'),
    import('../sharding/survey.ts'),
    import('../sharding/heartbeat.ts'),
  ]);
  const beats = await withNats(options, (connection) => surveyWorkers(connection, options.natsPrefix));
  const [first] = beats;
  if (!first)
    throw new UserError(
      `No worker is heard under the prefix "${options.natsPrefix}"; start one, or check --nats-prefix.`,
    );
  const owned = new Set(beats.flatMap(shardsHeld));
  const unowned = Array.from({ length: first.shards }, (_, shard) => shard).filter((shard) => !owned.has(shard));
  if (options.output === 'json') {
    const workers = beats.map(({ id, state, owned: shards, actors, lifecycle, controllerName, startedAt }) => {
      return { id, state, shards, actors, lifecycle, controllerName, startedAt: new Date(startedAt).toISOString() };
    });
    return console.log(json({ shards: first.shards, unowned, workers }));
  }
  const rows = beats.map((beat) => [
    plain(beat.id),
    beat.state,
    `${beat.owned.length}/${beat.shards}`,
    String(beat.actors),
    formatDuration(Date.now() - beat.startedAt),
  ]);
  console.log(table([['WORKER', 'STATE', 'SHARDS', 'ACTORS', 'AGE'], ...rows]));
  if (unowned.length > 0) console.log(`\n${unowned.length} shards have no owner.`);
}

export function shardsCommand(): Command {
  return withNatsOptions(new Command('shards'))
    .description('show the workers, their shards and their actors')
    .addOption(outputOption('json'))
    .action(showShards);
}
