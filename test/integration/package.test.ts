/** The package as users get it: packed or from git, in an empty folder outside the checkout. */
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PACKAGE_ROOT, scratchDirectory, startChild, waitFor, type Child } from '../../tools/sandbox/index.ts';
import { CLEAN_ENV, execute, succeed } from '../support/commands.ts';
import { CHART } from '../support/manifests.ts';
import { startPrometheus } from '../support/prometheus.ts';

const scratch = scratchDirectory('usher-package-');
const [source, packed, cloned] = ['source', 'packed', 'cloned'].map((name) => join(scratch.path, name));
afterAll(scratch.remove);

async function install(folder: string, spec: string) {
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{}');
  await succeed('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', spec], { cwd: folder });
}

// From a copy, so that uncommitted work counts and no build touches the dist/ that other tests are running.
beforeAll(async () => {
  const files = (await succeed('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'])).split('\0');
  for (const file of files.filter((each) => each && existsSync(join(PACKAGE_ROOT, each))))
    cpSync(join(PACKAGE_ROOT, file), join(source!, file));
  const git = (...args: string[]) => succeed('git', args, { cwd: source });
  await git('init');
  await git('add', '.');
  await git(
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    '-c',
    'commit.gpgsign=false',
    'commit',
    '-m',
    'Copy',
  );
  await install(cloned!, `git+file://${source}`);

  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(source!, 'node_modules'));
  // The git install has shown that a clean build works. With this one's outputs, the next has nothing to do.
  cpSync(join(cloned!, 'node_modules/kueue-usher/dist'), join(source!, 'dist'), { recursive: true });
  cpSync(join(PACKAGE_ROOT, 'dist/.tsbuildinfo'), join(source!, 'dist/.tsbuildinfo'));
  const tarball = (await succeed('npm', ['pack', '--silent'], { cwd: source })).trim().split('\n').at(-1)!;
  await install(packed!, join(source!, tarball));
});

const startDemo = (folder: string, ...args: string[]) =>
  startChild('usher', [join(folder, 'node_modules/.bin/usher'), 'demo', ...args], CLEAN_ENV);

const printed = (child: Child, pattern: RegExp) =>
  waitFor(`${pattern}`, () => pattern.exec(child.logs.join('\n')), { guard: child.assertRunning, timeoutMs: 240_000 });

describe.each([
  ['npm pack', packed!],
  ['a git URL', cloned!],
])('from %s', (_, folder) => {
  test('it exports the machines with their types, and brings no test dependency', async () => {
    const program = "import { workloadMachine as a, workerMachine as b } from 'kueue-usher'; console.log(a.id, b.id)";
    expect(await succeed('node', ['--input-type=module', '-e', program], { cwd: folder })).toBe('workload worker\n');
    const has = (path: string) => existsSync(join(folder, 'node_modules', path));
    expect(['kueue-usher/dist/machines/index.d.ts', '.bin/kubectl-usher'].filter(has)).toHaveLength(2);
    expect(has('kueue-usher/deploy/chart/templates/_helpers.tpl')).toBe(true);
    const { devDependencies } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
    // The Kubernetes client depends on Node's types.
    expect(Object.keys(devDependencies).filter(has)).toEqual(['@types/node']);
  });
});

test('both ways give the same files, so a demo of one speaks for the other', async () => {
  const folders = [packed!, cloned!].map((folder) => join(folder, 'node_modules/kueue-usher'));
  expect(await execute('diff', ['-rq', '-x', 'node_modules', ...folders])).toMatchObject({ code: 0, stdout: '' });
});

describe('usher demo', () => {
  let prometheus: Awaited<ReturnType<typeof startPrometheus>>;
  let stories: string[];
  /** What the demo invites its user to do, and how that went. */
  let tried: { explanation: string; shards: string; script: number };
  let processes: () => Promise<string[]>;
  let directory: string;
  let demo: Child;
  let withExit: Child;

  // One demo serves every test here, since it takes a while. The other runs in its pauses.
  beforeAll(async () => {
    prometheus = await startPrometheus();
    [demo, withExit] = [startDemo(cloned!), startDemo(packed!, '--exit')];
    const hosts: string[] = [];
    demo.onLine((line) => {
      const found = line.match(/127\.0\.0\.1:\d+(?=\/metrics)/g);
      if (found && hosts.push(...found)) prometheus.scrape(hosts);
    });
    await printed(demo, /Ctrl-C stops everything/);
    stories = demo.logs
      .join('\n')
      .split(/^\d+\. /m)
      .slice(1);

    const [apply, explain, shards] = demo.logs.filter((line) => /^ {2}\S/.test(line));
    const type = (command: string) => succeed('sh', ['-c', command]);
    await type(apply!);
    await printed(demo, /example +is admitted/);
    const [, kubeconfig, url] = await printed(demo, /^Kubeconfig: (.*)\nConsole: +(.*)$/m);
    const script = /<script[^>]* src="(.*?)"/.exec(await (await fetch(url!)).text())![1]!;
    const { status } = await fetch(new URL(script, url));
    tried = { explanation: await type(explain!), shards: await type(shards!), script: status };

    // No story leaves an admitted job without nodes, so the example is made one.
    const value = {
      type: 'PodsReady',
      status: 'False',
      reason: 'WaitForStart',
      message: '',
      lastTransitionTime: new Date(),
    };
    const patch = JSON.stringify([{ op: 'add', path: '/status/conditions/-', value }]);
    await type(apply!.replace(/apply .*/, `patch workload example --subresource status --type json -p '${patch}'`));
    const scraped = (query: string) => waitFor(query, async () => (await prometheus.history(query)).length > 0);
    await scraped('usher_oldest_admitted_without_pods_ready_age_seconds > 1');
    await scraped('usher_workers{pod="usher-3"}');

    directory = dirname(kubeconfig!);
    processes = async () =>
      (await succeed('ps', ['-Aww', '-o', 'args'])).split('\n').filter((line) => line.includes(directory));
    expect((await processes()).length).toBeGreaterThanOrEqual(3);
    demo.signal('SIGINT');
    await demo.exited;
  });
  afterAll(() => Promise.all([demo?.kill(), withExit?.kill(), prometheus?.stop()]));

  test('tells its stories', () => {
    expect(stories).toEqual(
      [
        /^An admission.* train +is admitted/s,
        /^A retry.*Retrying after failure.*backs off for 3 s.*finetune-gpus-2.* is admitted/s,
        /^A refused creation.*Error creating ProvisioningRequest.*the budget is spent.* is admitted/s,
        /^A preemption.*is evicted: Preempted.*has quota.* is admitted/s,
        /^A rejection.*is Rejected.*is deactivated.*has given its quota back/s,
        /^A stock-out(?!.*evicted).*Ready: Step 2 of 2.* is admitted/s,
        /^A gang.*2 of 4 placed.*Step 2 of 2.* is admitted.*has all its pods running/s,
        /^A job finds.*flavor "reserved".*Moving to step 2.*flavor "preemptible".*has all its pods running/s,
        /^It loses.*it lost node preemptible-1.*has quota on the flavor "standard".*has all its pods running/s,
        /^A worker dies.*is killed.*embed +is admitted.*worker-4 +has joined/s,
      ].map((story) => expect.stringMatching(story)),
    );
  });

  test('prints commands that work, and serves the console', () => {
    expect(tried.explanation).toContain('ready.admitted');
    expect(tried.shards.match(/ joined /g)).toHaveLength(3);
    expect(tried.script).toBe(200);
  });

  test('leaves nothing behind after Ctrl-C', async () => {
    expect(await demo.exited).toEqual({ code: 0, signal: null });
    await expect.poll(processes).toEqual([]);
    expect(existsSync(directory)).toBe(false);
  });

  test('ends by itself with --exit', async () => {
    expect(await withExit.exited, withExit.logs.slice(-10).join('\n')).toEqual({ code: 0, signal: null });
    expect(withExit.logs.filter((line) => /^\d+\. /.test(line))).toHaveLength(stories.length);
  });

  test('moves every chart by causes, with no jump on any of its four workers', async () => {
    const jumps = await prometheus.history('usher_view_jumps_total');
    expect(new Set(jumps.map(({ labels }) => labels.pod)).size).toBe(4);
    expect(jumps.filter(({ value }) => value !== 0)).toEqual([]);
  });

  type Panel = { title: string; targets: { expr: string; legendFormat?: string }[] };
  const { panels } = JSON.parse(readFileSync(join(CHART, 'files/dashboard.json'), 'utf8')) as { panels: Panel[] };

  test.each(panels)(
    'gives the Grafana panel $title a value above zero, with its legend’s labels',
    async ({ targets }) => {
      for (const { expr, legendFormat = '' } of targets) {
        const shown = (await prometheus.history(expr)).filter(({ value }) => value > 0);
        expect(shown, expr).not.toEqual([]);
        const labels = shown.flatMap((sample) => Object.keys(sample.labels));
        expect(labels).toEqual(expect.arrayContaining(legendFormat.match(/(?<={{)\w+/g) ?? []));
      }
    },
  );

  test('gives data to every alert, and raises UsherDown by its end', async () => {
    const raised = async () =>
      (await prometheus.rules()).flatMap(({ name, state }) => (state === 'inactive' ? [] : name));
    await expect.poll(raised).toEqual(['UsherDown']);
    const rules = await prometheus.rules();
    expect(rules.map(({ name }) => name)).toContain('UsherAdmittedWithoutNodes');
    for (const { name, health, query } of rules) {
      expect(health, name).toBe('ok');
      // A demo crosses no threshold, so each side of an `or` is asked without its own.
      for (const part of query.split(' or '))
        expect(await prometheus.history(part.replace(/ (>|==) \d+$/, '')), part).not.toEqual([]);
    }
  });
});
