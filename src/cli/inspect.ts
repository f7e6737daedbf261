import { Command, InvalidArgumentError, Option } from 'commander';
import type { ReadOptions } from '../commands/explain/reader.ts';
import { STATELY_INSPECTOR } from '../console/inspector/url.ts';
import { keyOf } from '../kube/resources.ts';
import type { NatsSettings } from '../sharding/nats-credentials.ts';
import { UserError } from '../util/errors.ts';
import type { Address } from '../util/http.ts';
import { address, flag, withNatsOptions } from './options.ts';
import { targetArgument, withReadOptions } from './target.ts';

interface InspectOptions extends ReadOptions, NatsSettings {
  readonly listen: Address;
  readonly inspectorUrl: URL;
}

export function inspectorUrlOption(): Option {
  const parse = (value: string): URL => {
    const url = URL.parse(value);
    // Its origin goes into a Content-Security-Policy header.
    if (url && /^https?:\/\/[\w.:[\]-]+$/.test(url.origin)) return url;
    throw new InvalidArgumentError('Give an http or https URL.');
  };
  return flag('--inspector-url <url>', 'the inspector’s page')
    .argParser(parse)
    .default(new URL(STATELY_INSPECTOR), STATELY_INSPECTOR);
}

async function inspect(target: string, options: InspectOptions): Promise<void> {
  if (options.nats.length === 0)
    throw new UserError(
      'The actor is reached through NATS; give --nats, or for a lone worker use Inspect in its --console.',
    );
  const [{ Reader }, { withNats }, { natsChannel }, { inspectorRoutes }, { serveSite }] = await Promise.all([
    import('../commands/explain/reader.ts'),
    import('../sharding/nats.ts'),
    import('../console/inspector/channel.ts'),
    import('../console/inspector/routes.ts'),
    import('../console/site.ts'),
  ]);
  const key = keyOf((await new Reader(options).find(target)).view.workload);
  await withNats(options, async (connection) => {
    const channel = natsChannel(Promise.resolve(connection), options.natsPrefix);
    const site = await serveSite(options.listen, '--listen', inspectorRoutes(channel, options.inspectorUrl));
    const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
    console.log(`Open ${site.url}/inspect?workload=${key}`);
    console.log(
      `That page lists the events, and adds a diagram if it can reach ${options.inspectorUrl.host}. Press Ctrl-C to stop.`,
    );
    await signalled;
    site.close();
  });
}

export function inspectCommand(): Command {
  const listen = new Option('--listen <host:port>', 'where to serve the page').argParser(address);
  return withNatsOptions(withReadOptions(new Command('inspect')))
    .description('watch a Workload’s actor in a browser, with the Stately inspector')
    .addArgument(targetArgument())
    .addOption(listen.default(address('0'), 'a free port on loopback'))
    .addOption(inspectorUrlOption())
    .action(inspect);
}
