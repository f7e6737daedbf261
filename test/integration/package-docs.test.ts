/** What the manual and the manifests say of the package. */
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { CAUSES } from '../../machines/workload/names.ts';
import { PACKAGE_ROOT } from '../../tools/sandbox/index.ts';
import { usher } from '../support/commands.ts';

const read = (path: string) => readFileSync(join(PACKAGE_ROOT, path), 'utf8');
const all = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, found]) => found!);
const distinct = (items: string[]) => [...new Set(items)].sort();
const PAGES = readdirSync(join(PACKAGE_ROOT, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : []));

test('the reference has every command, flag and variable, and no other', async () => {
  const reference = read('docs/reference.md');
  const commands = all((await usher(['--help'])).stdout, /^ {2}(?!help)([a-z]+) /gm);
  expect(all(reference, /^\| `usher (\w+)/gm).sort()).toEqual(commands.toSorted());
  const help = (await Promise.all(commands.map((name) => usher([name, '--help']))))
    .map(({ stdout }) => stdout)
    .join('');
  expect(distinct(all(reference, /^\| (?:`-\w`, )?`(--[\w-]+)`/gm))).toEqual(
    distinct(all(help, /^ {2}(?:-\w, )?(?!--help)(--[\w-]+)/gm)),
  );
  expect(distinct(all(reference, /`(USHER_\w+)`/g))).toEqual(distinct(all(help, /(USHER_\w+)/g)));
});

test('the reference has every event of the chart, and no other', () => {
  const [section] = /^## The chart's events$.*?^## /ms.exec(read('docs/reference.md'))!;
  expect(all(section, /^\| `(\w+)`/gm)).toEqual(Object.keys(CAUSES));
});

test('the page on plans has every field of a plan, and no other', () => {
  const [version] = parse(read('deploy/crds/provisioningplans.yaml')).spec.versions;
  const { spec, status } = version.schema.openAPIV3Schema.properties;
  const fields = [spec, spec.properties.steps.items, status].flatMap(({ properties }) => Object.keys(properties));
  expect(all(read('docs/plans.md'), /^\| `(\w+)/gm).sort()).toEqual(fields.sort());
});

test('every link in the manual leads to a file and a heading, and the README leads to every page', () => {
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const isBroken = (page: string, link: string) => {
    const [file, anchor] = link.split('#');
    const path = file ? join(dirname(page), file) : page;
    if (!existsSync(join(PACKAGE_ROOT, path))) return true;
    return (
      anchor !== undefined &&
      !all(read(path), /^#+ (.*)$/gm)
        .map(anchorOf)
        .includes(anchor)
    );
  };
  const linksIn = (page: string) => all(read(page), /\]\((?!https?:)([^)]+)\)/g);
  const broken = ['README.md', ...PAGES].flatMap((page) =>
    linksIn(page).flatMap((link) => (isBroken(page, link) ? `${page}: ${link}` : [])),
  );
  expect(broken).toEqual([]);
  expect(linksIn('README.md')).toEqual(expect.arrayContaining(PAGES));
});

test('the manifests name the package’s version', () => {
  const { version } = JSON.parse(read('package.json'));
  expect(read('deploy/base/kustomization.yaml')).toContain(`newTag: ${version}`);
  expect(read('deploy/chart/Chart.yaml')).toContain(`version: ${version}\nappVersion: ${version}`);
});
