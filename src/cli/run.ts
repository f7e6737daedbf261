import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { Command, Option } from 'commander';
import { BUILT_IN_CONTROLLER_NAME } from '../kueue/objects.ts';
import { DEFAULT_SHARDS, MOST_SHARDS } from '../sharding/assignment.ts';
import { inspectorUrlOption } from './inspect.ts';
import { duration } from './options.ts';
import {
  address,
  flag,
  positiveNumber,
  printableName,
  wholeNumber,
  withIdentityOptions,
  withKubeOptions,
  withNatsOptions,
} from './options.ts';
import { withRetentionOptions } from './report.ts';
import type { RunOptions } from './serve.ts';

export function runCommand(): Command {
  return withRetentionOptions(withNatsOptions(withIdentityOptions(withKubeOptions(new Command('run')))))
    .description('run a worker')
    .addOption(
      flag('--worker-id <id>', 'this worker’s name in the fleet')
        .argParser(printableName)
        .default(`${hostname()}-${randomBytes(3).toString('hex')}`, 'the host name and a random suffix'),
    )
    .addOption(
      flag('--shards <n>', 'number of shards, the same on every worker')
        .argParser(wholeNumber(1, MOST_SHARDS))
        .default(DEFAULT_SHARDS),
    )
    .addOption(flag('--http <host:port>', 'serve /healthz, /readyz and /metrics').argParser(address))
    .addOption(flag('--console <host:port>', 'serve the console, which has no login').argParser(address))
    .addOption(inspectorUrlOption())
    .addOption(flag('--kube-qps <n>', 'most calls a second to the API server').argParser(positiveNumber).default(300))
    .addOption(
      flag('--log-level <level>', 'least level to log')
        .choices(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'])
        .default('info'),
    )
    .addOption(
      new Option('--dry-run', 'write nothing; log where Kueue’s built-in controller differs from usher').implies({
        controllerName: BUILT_IN_CONTROLLER_NAME,
        lifecycle: 'kueue',
      }),
    )
    .addOption(
      flag('--dry-run-grace <duration>', 'how long a difference must last to be logged')
        .argParser(duration)
        .default(10_000, '10s'),
    )
    .action(async (options: RunOptions) => (await import('./serve.ts')).serve(options));
}
