/** NATS, and the workers that are heard on it. */
import { jetstreamManager } from '@nats-io/jetstream';
import type { NatsConnection } from '@nats-io/transport-node';
import { SHARED_FLAGS, shardsHeld, type Heartbeat } from '../../sharding/heartbeat.ts';
import type { NatsSettings } from '../../sharding/nats-credentials.ts';
import { describeServers, withNats } from '../../sharding/nats.ts';
import { surveyWorkers } from '../../sharding/survey.ts';
import type { Identity } from '../../store/store.ts';
import { UserError, messageOf } from '../../util/errors.ts';
import { some } from '../../util/terminal.ts';
import { error, fromSentence, orOk, skipped, warning, type Finding } from './findings.ts';

const UNFIT: Partial<Record<Heartbeat['state'], [what: string, cure: string]>> = {
  syncing: ['has not finished listing', 'Wait for it; if this lasts, its log names the kind that it cannot list.'],
  stale: ['cannot watch the API server', 'Check its network and its credentials; its log has the cause.'],
  blind: ['does not hear its own heartbeats', 'Let its NATS user both publish and subscribe under the prefix.'],
};

/** By the start of a fault's topic. */
const CURES = Object.entries({
  clock: 'Set the time on its node. Deadlines are not affected.',
  watch: 'Grant its service account the rights in deploy/base/rbac.yaml, and check that the CRD is installed.',
  api: 'Check its network and its credentials.',
  nats: 'Check the permissions of its NATS user.',
  history: 'Enable JetStream for its NATS user, or bring back a majority of the nodes.',
});

/** One finding for each topic, however many workers report it. */
function reportedFaults(beats: readonly Heartbeat[]): Finding[] {
  const reports = beats.flatMap(({ id, faults = [] }) => faults.map((fault) => ({ id, ...fault })));
  const byTopic = new Map(reports.map(({ topic, cause }) => [topic, cause]));
  return [...byTopic].map(([topic, cause]) => {
    const ids = reports.filter((report) => report.topic === topic).map(({ id }) => id);
    const who = ids.length === 1 ? `Worker ${some(ids)} reports` : `Workers ${some(ids)} report`;
    const cure = CURES.find(([start]) => topic.startsWith(start))?.[1] ?? 'Mend the cause. No restart is needed.';
    return warning('workers', `${who} a fault (${topic}): ${cause.replace(/\.$/, '')}.`, cure);
  });
}

function disagreements(beats: readonly Heartbeat[], identity: Identity): Finding[] {
  return (Object.keys(SHARED_FLAGS) as (keyof typeof SHARED_FLAGS)[]).flatMap((field) => {
    const flag = SHARED_FLAGS[field];
    const values = [...new Set(beats.map((beat) => beat[field]))];
    if (values.length > 1) {
      const sides = values.map((value) => {
        const ids = beats.filter((beat) => beat[field] === value).map(({ id }) => id);
        return `${value} (${some(ids)})`;
      });
      const cure = 'Scale to zero, give every worker the same value, and scale up again.';
      return error('workers', `Workers disagree on ${flag}: ${sides.join(' against ')}.`, cure);
    }
    if (field === 'shards' || values[0] === identity[field]) return [];
    const message = `Workers run with ${flag} ${values[0]}, but this examination is for ${identity[field]}.`;
    return warning('workers', message, `Run it again with ${flag} ${values[0]}, or change the workers.`);
  });
}

function examineWorkers(beats: readonly Heartbeat[], options: NatsSettings & Identity): Finding[] {
  const [first] = beats;
  if (!first) {
    const message = `No worker is heard under the prefix "${options.natsPrefix}".`;
    const cure =
      'Read the workers’ logs, compare their --nats and --nats-prefix with these, and check that their NATS user may publish.';
    return [error('workers', message, cure)];
  }
  const faults = [...disagreements(beats, options), ...reportedFaults(beats)];
  for (const [index, { id, state }] of beats.entries()) {
    const unfit = UNFIT[state];
    if (unfit) faults.push(warning('workers', `Worker ${id} ${unfit[0]}.`, unfit[1]));
    if (beats[index + 1]?.id === id)
      faults.push(error('workers', `Two workers have the id ${id}.`, 'Give each its own with --worker-id.'));
  }
  const owned = beats.flatMap(shardsHeld);
  const distinct = new Set(owned).size;
  const cure = 'Run this again, since a handover looks the same; if it lasts, check the routes between the NATS nodes.';
  if (distinct < first.shards)
    faults.push(error('workers', `${first.shards - distinct} of ${first.shards} shards have no owner.`, cure));
  if (owned.length > distinct)
    faults.push(warning('workers', 'Some shards have two owners, which wastes calls.', cure));
  return orOk('workers', faults, `Alive, in agreement and owning every shard: ${some(beats.map(({ id }) => id))}.`);
}

async function examineJetStream(connection: NatsConnection, where: string): Promise<Finding[]> {
  const faults = await jetstreamManager(connection, { timeout: 3_000 }).then(
    () => [],
    (cause: unknown) => [
      warning(
        'nats',
        `NATS at ${where} has no working JetStream (${messageOf(cause)}), so no history is kept.`,
        'Enable JetStream for this account, or bring back a majority of the nodes. Admissions do not need it.',
      ),
    ],
  );
  return orOk('nats', faults, `NATS ${connection.info?.version} at ${where} answers, with JetStream.`);
}

export async function examineFleet(options: NatsSettings & Identity): Promise<Finding[]> {
  if (options.nats.length === 0) return [skipped('nats', 'No --nats is given, so no heartbeat is listened for.')];
  try {
    return await withNats(options, async (connection) => {
      const [nats, beats] = await Promise.all([
        examineJetStream(connection, describeServers(options)),
        surveyWorkers(connection, options.natsPrefix),
      ]);
      return [...nats, ...examineWorkers(beats, options)];
    });
  } catch (cause) {
    if (!(cause instanceof UserError)) throw cause;
    return [fromSentence('nats', cause.message)];
  }
}
