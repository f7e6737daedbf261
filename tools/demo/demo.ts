/** `usher demo`: a local cluster, three workers, the stories, and then the user's turn. */
import { join, relative } from 'node:path';
import type { Address } from '../../src/util/http.ts';
import { paint } from '../../src/util/terminal.ts';
import { PACKAGE_ROOT, USHER_BIN, answer, type Defer } from '../sandbox/index.ts';
import { Interrupted, untilInterrupted } from '../sandbox/scope.ts';
import { knownPath } from '../sandbox/tools.ts';
import { startDemoConsole } from './console.ts';
import { Stage } from './stage.ts';
import { STORIES } from './stories.ts';

export interface DemoOptions {
  readonly console: Address;
  readonly inspectorUrl: URL;
  readonly exit?: boolean;
}

/** A path as a shell takes it, and as short as it gets. */
function typed(path: string): string {
  const near = relative(process.cwd(), path);
  const shortest = near.startsWith('..') ? path : near;
  return /^[\w@%+=:,./-]+$/.test(shortest) ? shortest : `'${shortest.replaceAll("'", `'\\''`)}'`;
}

export async function serveConsole(stage: Stage, options: DemoOptions, defer: Defer): Promise<string> {
  let submitted = 0;
  const site = await startDemoConsole({
    address: options.console,
    inspectorUrl: options.inspectorUrl,
    kubeconfig: stage.cluster.kubeconfig,
    nats: stage.nats.urls,
    actions: {
      submit: ({ queue }) => stage.submitForUser(`yours-${++submitted}`, queue),
      failRequest: (request) => answer(stage.client, request, { type: 'Failed', message: 'You failed this request' }),
      killWorker: (id) => stage.killWorker(id),
    },
  });
  defer(site.close);
  return site.url;
}

function invite({ cluster, nats }: Stage, consoleUrl: string): void {
  const kubeconfig = `--kubeconfig ${typed(cluster.kubeconfig)}`;
  const usher = `node ${typed(USHER_BIN)}`;
  const example = typed(join(PACKAGE_ROOT, 'deploy/examples/workload.yaml'));
  console.log(`
${paint('bold', 'Your turn.')} The console is at ${consoleUrl}. In another terminal:

  ${typed(knownPath('kubectl') ?? 'kubectl')} ${kubeconfig} apply -f ${example}
  ${usher} explain example ${kubeconfig} --nats ${nats.urls.join()}
  ${usher} shards --nats ${nats.urls.join()}
`);
}

async function perform(options: DemoOptions, defer: Defer): Promise<void> {
  console.log('Starting etcd, kube-apiserver, nats-server and three workers on loopback…');
  const stage = await Stage.start(defer);
  const consoleUrl = await serveConsole(stage, options, defer);
  console.log(`Kubeconfig: ${stage.cluster.kubeconfig}\nConsole:    ${consoleUrl}`);
  console.log(`Metrics:    ${stage.metricsUrls.join(' ')}`);
  for (const [index, { title, tell }] of STORIES.entries()) {
    console.log(`\n${paint('bold', `${index + 1}. ${title}`)}`);
    await tell(stage);
  }
  if (options.exit) return;
  invite(stage, consoleUrl);
  console.log('Ctrl-C stops everything, and deletes the cluster.\n');
  await new Promise(() => undefined);
}

export async function runDemo(options: DemoOptions): Promise<void> {
  await untilInterrupted((defer) => perform(options, defer)).catch((error: unknown) => {
    if (!(error instanceof Interrupted)) throw error;
  });
  console.log('\nStopped. Nothing is left running.');
}
