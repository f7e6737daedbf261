/** The package as users get it: packed or from git, in an empty folder outside the checkout. */
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { PACKAGE_ROOT, scratchDirectory, startChild, waitFor, type Child } from '../../tools/sandbox/index.ts';
import { CLEAN_ENV, execute, succeed } from '../support/commands.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ scheduler: 'stand-in', lifecycle: false });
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
  const tarball = (await succeed('npm', ['pack', '--silent'], { cwd: source })).trim().split('\n').at(-1)!;
  await install(packed!, join(source!, tarball));
});

function start(folder: string, ...args: string[]) {
  const child = startChild('usher', [join(folder, 'node_modules/.bin/usher'), ...args], CLEAN_ENV);
  onTestFinished(child.kill);
  return child;
}

const printed = (child: Child, pattern: RegExp) =>
  waitFor(`${pattern}`, () => pattern.exec(child.logs.join('\n')), { guard: child.assertRunning, timeoutMs: 240_000 });

describe.each([
  ['npm pack', packed!],
  ['a git URL', cloned!],
])('from %s', (_, folder) => {
  test('usher run admits a Workload and serves the console', async () => {
    const worker = start(folder, 'run', '--kubeconfig', world.cluster.kubeconfigFor('usher'), '--console', '0');
    const [, url] = await printed(worker, /"console":"(.*?)"/);
    const s = await world.scene();
    await s.run();
    expect(s.consumes()).toBe(s.requestName());
    const page = await (await fetch(url!)).text();
    const script = /<script[^>]* src="(.*?)"/.exec(page)![1]!;
    expect((await fetch(new URL(script, url))).status).toBe(200);
  });

  test('it exports the machines with their types, and brings no test dependency', async () => {
    const program = "import { workloadMachine as a, workerMachine as b } from 'kueue-usher'; console.log(a.id, b.id)";
    expect(await succeed('node', ['--input-type=module', '-e', program], { cwd: folder })).toBe('workload worker\n');
    const has = (path: string) => existsSync(join(folder, 'node_modules', path));
    expect(['kueue-usher/dist/machines/index.d.ts', '.bin/kubectl-usher'].filter(has)).toHaveLength(2);
    const { devDependencies } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
    // The Kubernetes client depends on Node's types.
    expect(Object.keys(devDependencies).filter(has)).toEqual(['@types/node']);
  });
});

test('both ways give the same files, so one demo speaks for both', async () => {
  const folders = [packed!, cloned!].map((folder) => join(folder, 'node_modules/kueue-usher'));
  expect(await execute('diff', ['-rq', '-x', 'node_modules', ...folders])).toMatchObject({ code: 0, stdout: '' });
});

test('usher demo tells its stories, admits the example, and leaves nothing behind', { timeout: 400_000 }, async () => {
  const demo = start(cloned!, 'demo');
  await printed(demo, /Ctrl-C stops everything/);
  const stories = demo.logs
    .join('\n')
    .split(/^\d\. /m)
    .slice(1);
  expect(stories).toEqual(
    [
      /^An admission.* train +is admitted/s,
      /^A retry.*Retrying after failure.*backs off for 3 s.*finetune-gpus-2.* is admitted/s,
      /^A refused creation.*Error creating ProvisioningRequest.*the budget is spent.* is admitted/s,
      /^A preemption.*is evicted: Preempted.*has quota.* is admitted/s,
      /^A rejection.*is Rejected.*is deactivated.*has given its quota back/s,
      /^A stock-out(?!.*evicted).*Ready: Step 2 of 2.* is admitted/s,
      /^A worker dies.*is killed.*embed +is admitted.*worker-4 +has joined/s,
    ].map((story) => expect.stringMatching(story)),
  );

  const [apply, explain, shards] = demo.logs.filter((line) => /^ {2}\S/.test(line));
  await succeed('sh', ['-c', apply!]);
  await printed(demo, /example +is admitted/);
  expect(await succeed('sh', ['-c', explain!])).toContain('ready.admitted');
  expect((await succeed('sh', ['-c', shards!])).match(/ joined /g)).toHaveLength(3);
  const [, kubeconfig, url] = await printed(demo, /^Kubeconfig: (.*)\nConsole: +(.*)$/m);
  expect((await fetch(url!)).status).toBe(200);

  const directory = dirname(kubeconfig!);
  const running = async () =>
    (await succeed('ps', ['-Aww', '-o', 'args'])).split('\n').filter((line) => line.includes(directory));
  expect((await running()).length).toBeGreaterThanOrEqual(3);
  demo.signal('SIGINT');
  expect(await demo.exited).toEqual({ code: 0, signal: null });
  await expect.poll(running).toEqual([]);
  expect(existsSync(directory)).toBe(false);
});
