/** Hands a command to the worker that hosts a Workload, through an annotation, with the caller's own rights. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../../machines/rules/text.ts';
import type { Command } from '../../machines/rules/view.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { WORKLOADS, keyOf, type KubeObject, type Metadata, type Ref } from '../kube/resources.ts';
import { COMMAND_ANNOTATION, commandText, readCommand, readProgress } from '../kueue/progress.ts';
import { UserError, messageOf } from '../util/errors.ts';
import { Reader, type ReadOptions } from './explain/reader.ts';

export interface OnCallOptions extends ReadOptions {
  /** In milliseconds. */
  readonly timeout: number;
}

export interface Reply {
  readonly workload: string;
  readonly done: boolean;
  readonly message: string;
}

const POLL_MS = 100;

async function read(client: KubeClient, ref: Ref): Promise<Metadata> {
  const workload = await client.get<KubeObject>(WORKLOADS, ref);
  if (!workload) throw new UserError(`Workload ${keyOf(ref)} has been deleted; see \`usher list\`.`);
  return workload.metadata;
}

/** False when the Workload has changed since it was read. */
async function annotate(client: KubeClient, metadata: Metadata, text: string | null): Promise<boolean> {
  const { uid, resourceVersion, namespace } = metadata;
  try {
    await client.merge(WORKLOADS, metadata, {
      metadata: { uid, resourceVersion, annotations: { [COMMAND_ANNOTATION]: text } },
    });
    return true;
  } catch (error) {
    if (hasCode(error, 409)) return false;
    if (hasCode(error, 403) && /cannot patch/.test(error.message))
      throw new UserError(
        `You may not patch Workloads in namespace "${namespace}"; ask for Kueue's batch-admin role there.`,
      );
    throw new UserError(
      `Cannot annotate Workload ${keyOf(metadata)} (${messageOf(error)}); see \`usher explain\` before you try again.`,
    );
  }
}

async function exchange(
  client: KubeClient,
  ref: Ref,
  command: Command,
  timeout: number,
): Promise<Omit<Reply, 'workload'>> {
  for (let isSent = false; !isSent;) {
    const metadata = await read(client, ref);
    const other = readCommand(metadata.annotations);
    if (other && other.expiresAt > client.now())
      return { done: false, message: `an earlier \`usher ${other.verb}\` is still waiting for a worker` };
    isSent = await annotate(client, metadata, commandText(command));
  }
  for (; ; await sleep(POLL_MS)) {
    const metadata = await read(client, ref);
    const { reply } = readProgress(metadata.annotations) ?? {};
    if (reply?.id === command.id) return reply;
    if (readCommand(metadata.annotations)?.id !== command.id)
      throw new UserError(
        `Another command came before the reply was read; see the events of Workload ${keyOf(ref)} for what was done.`,
      );
    // It is taken back under the same fence as a worker's reply, so only one of the two can happen.
    if (client.now() >= command.expiresAt && (await annotate(client, metadata, null)))
      return {
        done: false,
        message: `no worker answered within ${formatDuration(timeout)}; check that usher runs, and has a check on this Workload`,
      };
  }
}

export async function sendCommand(
  target: string,
  wish: Pick<Command, 'verb' | 'by' | 'to'>,
  options: OnCallOptions,
): Promise<Reply> {
  const reader = new Reader(options);
  const ref = await reader.locate(target);
  const { client } = reader;
  const command = { ...wish, id: randomUUID(), expiresAt: Math.round(client.now()) + options.timeout };
  const { done, message } = await exchange(client, ref, command, options.timeout);
  return { workload: keyOf(ref), done, message };
}
