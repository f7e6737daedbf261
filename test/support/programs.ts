/** Every program that the tests run. Those that the machine lacks are fetched before the first test, without root. */
import { existsSync } from 'node:fs';
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join, relative } from 'node:path';
import { messageOf } from '../../src/util/errors.ts';
import { cacheDirectory, fromConda, fromDebian, install, type Package } from '../../tools/sandbox/packages.ts';
import { toolPath } from '../../tools/sandbox/tools.ts';

function onPath(...names: string[]) {
  const directories = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return names.flatMap((name) => directories.map((directory) => join(directory, name))).find(existsSync);
}

function findChromium() {
  return process.env.CHROME_BIN || onPath('chromium', 'chromium-browser', 'google-chrome');
}

export function chromiumPath() {
  const path = findChromium();
  if (!path) throw new Error('The browser tests need Chromium; put it on PATH, or name it in CHROME_BIN.');
  return path;
}

/** Debian's programs look for their libraries and fonts under /usr, so a script points them at the unpacked ones. */
async function writeLauncher(root: string, program: string, paths: string[]) {
  // With file types, no link is followed out of the package.
  const entries = await readdir(root, { recursive: true, withFileTypes: true });
  const files = entries.map(({ parentPath, name }) => relative(root, join(parentPath, name)));
  const libraries = new Set(files.filter((file) => /\.so(\.\d|$)/.test(file)).map((file) => `$root/${dirname(file)}`));
  const lines = [
    '#!/bin/sh',
    'root="${0%/*}/.."',
    `export LD_LIBRARY_PATH="${['$root/lib', ...libraries].join(':')}"`,
    'export FONTCONFIG_PATH="$root/etc/fonts" XDG_DATA_HOME="$root/usr/share"',
    `exec "$root/${paths.find((path) => files.includes(path))}" "$@"\n`,
  ];
  await mkdir(join(root, 'launcher'));
  await writeFile(join(root, 'launcher', program), lines.join('\n'), { mode: 0o755 });
}

export function debian(program: string, name = program, { withDependencies = true } = {}): Package {
  // Debian's /usr/bin/chromium is a script with fixed paths, so the program in /usr/lib comes first.
  const paths = [`usr/lib/${program}/${program}`, `usr/bin/${program}`, `bin/${program}`, `sbin/${program}`];
  return {
    name,
    description: `${program} from Debian`,
    installer: 'apt-get',
    binDirectories: ['launcher'],
    cure: `put ${program} on PATH`,
    unpack: async (target, scratch) => {
      await fromDebian([name], withDependencies ? 'lacking' : undefined)(target, scratch);
      await writeLauncher(target, program, paths);
    },
  };
}

function conda(program: string, name: string, version: number): Package {
  return {
    name: `${program}-${version}`,
    description: `${program} from conda-forge`,
    installer: 'micromamba',
    binDirectories: ['bin'],
    cure: `install micromamba, or put ${program} on PATH`,
    unpack: fromConda(`${name}=${version}`),
  };
}

const PROGRAMS: Record<string, Package> = {
  chromium: debian('chromium'),
  openssl: debian('openssl'),
  ps: debian('ps', 'procps'),
  ...(process.platform === 'linux' && { ip: debian('ip', 'iproute2') }),
  // Its dependencies serve only its own web page.
  prometheus: debian('prometheus', 'prometheus', { withDependencies: false }),
  helm: conda('helm', 'kubernetes-helm', 4),
  kustomize: conda('kustomize', 'kustomize', 5),
};

/** Its directory in the cache. */
export async function unpacked(source: Package) {
  const root = join(cacheDirectory(), source.name);
  if (existsSync(root)) return root;
  if (!onPath(source.installer)) throw new Error(`Cannot fetch ${source.description}; ${source.cure}.`);
  await install(source);
  return root;
}

export async function provide(program: string, source = PROGRAMS[program]!) {
  if (program === 'chromium' ? findChromium() : onPath(program)) return;
  const root = await unpacked(source);
  const directories = source.binDirectories.map((directory) => join(root, directory));
  process.env.PATH = [process.env.PATH, ...directories].join(delimiter);
}

/** Vitest's global set-up. The tests inherit its PATH. */
export async function setup() {
  const servers = ['etcd', 'kube-apiserver', 'kubectl', 'nats-server'] as const;
  const results = await Promise.allSettled([
    ...servers.map((name) => toolPath(name)),
    ...Object.keys(PROGRAMS).map((program) => provide(program)),
  ]);
  const faults = new Set(results.flatMap((result) => (result.status === 'rejected' ? messageOf(result.reason) : [])));
  if (faults.size > 0) throw new Error(`The tests cannot start.\n${[...faults].join('\n')}`);
}
