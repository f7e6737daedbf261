import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { UserError } from '../util/errors.ts';
import { FAULT_NAMES, type FaultName } from './fault-names.ts';
import { duration, wholeNumber } from './options.ts';
import { loadTool } from './tools.ts';

/** The whole history must fit in etcd and in memory. */
const LONGEST_MS = 30 * 60_000;

function boundedDuration(value: string): number {
  if (duration(value) < 1_000 || duration(value) > LONGEST_MS) throw new InvalidArgumentError('Give from 1s to 30m.');
  return duration(value);
}

function faultList(value: string): FaultName[] {
  if (value.trim() === 'none') return [];
  const given = value.split(',').map((name) => name.trim());
  if (given.some((name) => !FAULT_NAMES.includes(name as FaultName)))
    throw new InvalidArgumentError(`Give "none", or some of ${FAULT_NAMES.join(', ')}.`);
  return FAULT_NAMES.filter((name) => given.includes(name));
}

function kueueOf(bin?: string, crds?: string): { bin: string; crds: string } | undefined {
  if (!bin) return undefined;
  if (!crds) throw new UserError('Kueue needs its published CRDs; name their directory with --kueue-crds.');
  for (const [flag, path] of Object.entries({ '--kueue': bin, '--kueue-crds': crds }))
    if (!existsSync(path)) throw new UserError(`${path} does not exist; give another path for ${flag}.`);
  return { bin: resolve(bin), crds: resolve(crds) };
}

export function chaosCommand(): Command {
  return new Command('chaos')
    .description('inject faults into a local cluster of its own, and check the result')
    .addOption(
      new Option('--seed <n>', 'decides the load and the order of faults')
        .argParser(wholeNumber(0, 2 ** 32 - 1))
        .default(randomInt(1_000_000), 'random'),
    )
    .addOption(new Option('--duration <duration>', 'how long').argParser(boundedDuration).default(120_000, '2m'))
    .addOption(new Option('--workers <n>', 'how many workers').argParser(wholeNumber(1, 16)).default(3))
    .addOption(
      new Option('--faults <list>', `"none", or some of ${FAULT_NAMES.join(', ')}`)
        .argParser(faultList)
        .default(FAULT_NAMES, 'all'),
    )
    .option('--report <file>', 'where to write the HTML report (default: usher-chaos-SEED.html)')
    .addOption(new Option('--kueue <program>', 'run beside this real Kueue').env('KUEUE_BIN'))
    .addOption(
      new Option('--kueue-crds <directory>', 'the published CRDs of Kueue and of ProvisioningRequest, for --kueue').env(
        'USHER_TEST_CRDS',
      ),
    )
    .action(async ({ kueue: bin, kueueCrds, ...options }) => {
      const kueue = kueueOf(bin, kueueCrds);
      await (await loadTool(import('../../tools/chaos/chaos.ts'))).chaos({ ...options, kueue });
    });
}
