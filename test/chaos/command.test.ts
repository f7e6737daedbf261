import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { scratchDirectory } from '../../tools/sandbox/index.ts';
import { launch } from '../browser/browser.ts';
import { usher } from '../support/commands.ts';

const { path: cwd, remove } = scratchDirectory('usher-chaos-');
afterAll(remove);

test('one short seed shows no violation, and its report stands alone', { timeout: 400_000 }, async () => {
  // It must not touch what the user's settings name.
  const env = { KUEUE_BIN: '', KUBECONFIG: join(cwd, 'absent'), USHER_NATS: 'not a URL', USHER_CONTEXT: 'production' };
  const { code, stdout, stderr } = await usher(['chaos', '--seed', '1', '--duration', '25s'], { cwd, env });
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/^Seed 1: no violation\.\n62 Workloads, \d+ requests .*\n\d+ faults: /m);
  expect(stdout).toMatch(/^12 real Jobs \(2 can never fit\): [1-9]\d* placeholders preempted at the hand-over/m);

  const report = join(cwd, 'usher-chaos-1.html');
  expect(readFileSync(report, 'utf8')).not.toMatch(/<script|src=|href=|url\(/);
  const browser = await launch();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(pathToFileURL(report).href);
  expect(await page.textContent('h1')).toBe('Seed 1: no violation.');
  const marks = (chart: string) => page.locator(`svg[aria-label="${chart}"] title`).allTextContents();
  expect(await marks('Faults')).toHaveLength(Number(/^(\d+) faults/m.exec(stdout)![1]));
  expect(await marks('Shard owners')).toContainEqual(expect.stringMatching(/^worker-1: joined, \d+ shards$/));
  expect((await marks('Waiting times')).length).toBeGreaterThan(50);
  expect(await page.getByRole('list', { name: 'Key' }).count()).toBe(3);
  const printed = [...stdout.matchAll(/^ +\d+ s {2}([a-z-]+): /gm)].map(([, name]) => `■ ${name}`);
  expect(await page.locator('tbody .name').allTextContents()).toEqual(printed);

  const background = () => page.evaluate('getComputedStyle(document.documentElement).backgroundColor');
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await background()).not.toBe(light);
  await page.setViewportSize({ width: 360, height: 800 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
});

test.for([
  [['--faults', 'kill,flood'], 2, /give "none", or some of kill, stop/],
  [['--duration', '2h'], 2, /give from 1s to 30m/],
  [['--report', 'absent/report.html'], 1, /Cannot write the report .*; name another file/],
  [['--kueue', 'absent', '--kueue-crds', ''], 1, /name their directory with --kueue-crds/],
  [['--kueue', 'absent', '--kueue-crds', '.'], 1, /absent does not exist; give another path for --kueue/],
] as const)('%j is refused before anything starts', async ([args, code, sentence]) => {
  expect(await usher(['chaos', ...args], { cwd })).toEqual({
    code,
    stdout: '',
    stderr: expect.stringMatching(sentence),
  });
});
