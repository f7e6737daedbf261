/** Unpacks programs from conda-forge and Debian into the user's cache. Neither needs root. */
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rename } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { UserError } from '../../src/util/errors.ts';
import { scratchDirectory, startChild } from './child.ts';

export interface Package {
  /** Its directory in the cache. */
  readonly name: string;
  readonly description: string;
  readonly installer: string;
  readonly binDirectories: readonly string[];
  /** What a user without the installer should do. */
  readonly cure: string;
  readonly unpack: (target: string, scratch: string) => Promise<void>;
}

const run = promisify(execFile);

export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kueue-usher');
}

export function fromConda(...specs: string[]): Package['unpack'] {
  return async (target) => {
    const options = ['--yes', '--quiet', '--root-prefix', join(cacheDirectory(), 'mamba'), '--prefix', target];
    const channel = ['--override-channels', '-c', 'conda-forge'];
    const child = startChild('micromamba', ['micromamba', 'create', ...options, ...channel, ...specs]);
    if ((await child.exited).code !== 0) child.assertRunning();
  };
}

/** `dependencies` says which of those to unpack too: the ones that the system lacks, or all, for a system of its own. */
export function fromDebian(names: readonly string[], dependencies?: 'lacking' | 'all'): Package['unpack'] {
  return async (target, cwd) => {
    await mkdir(join(cwd, 'partial'));
    const own = [`Dir::Cache=${cwd}`, `Dir::Cache::archives=${cwd}`, 'Debug::NoLocking=true'];
    if (dependencies === 'all') own.push('Dir::State::status=/dev/null');
    const apt = (args: string[]): Promise<unknown> =>
      run('apt-get', [...own.flatMap((option) => ['-o', option]), '-qq', ...args], { cwd });
    const download = async (): Promise<void> => {
      await apt(['download', ...names]);
      if (dependencies) await apt(['install', '--download-only', '--yes', '--no-install-recommends', ...names]);
    };
    await download().catch(async () => {
      // The system's lists are missing or stale, and only root may refresh them: keep our own.
      await mkdir(join(cwd, 'lists', 'partial'), { recursive: true });
      own.push(`Dir::State::Lists=${join(cwd, 'lists')}`);
      // One unreachable source fails the update, though the others may have the package.
      await apt(['update']).catch(() => undefined);
      await download();
    });
    for (const archive of (await readdir(cwd)).filter((file) => file.endsWith('.deb')))
      await run('dpkg-deb', ['--extract', archive, target], { cwd });
  };
}

export const KUBERNETES: Package = {
  name: 'kubernetes-1.34',
  description: 'etcd, kube-apiserver and kubectl from conda-forge',
  installer: 'micromamba',
  binDirectories: ['bin'],
  cure: 'install micromamba, start Docker, or put etcd and kube-apiserver on PATH or in KUBEBUILDER_ASSETS',
  unpack: fromConda('kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd'),
};

export const NATS: Package = {
  name: 'nats-server',
  description: 'nats-server from Debian',
  installer: 'apt-get',
  binDirectories: ['usr/sbin', 'usr/bin'],
  cure: 'put nats-server 2.9 or later on PATH (`brew install nats-server`, or a release from nats.io), or start Docker',
  unpack: fromDebian(['nats-server']),
};

/** The package appears by one rename, so that neither a race nor an interruption leaves half of it. */
export async function install({ name, description, cure, unpack }: Package): Promise<void> {
  const destination = join(cacheDirectory(), name);
  await mkdir(cacheDirectory(), { recursive: true });
  const scratch = scratchDirectory(`.${name}-`, cacheDirectory());
  console.error(`Fetching ${description} into ${destination}, once`);
  let seconds = 0;
  const progress = setInterval(() => console.error(`  still fetching ${name}, ${(seconds += 5)} s`), 5_000);
  try {
    await unpack(join(scratch.path, 'root'), scratch.path);
    await rename(join(scratch.path, 'root'), destination);
  } catch (error) {
    if (existsSync(destination)) return;
    const cause = String(error).trim().split('\n').at(-1)?.trim();
    throw new UserError(`Cannot fetch ${description} (${cause}); try again, or ${cure}.`);
  } finally {
    clearInterval(progress);
    await scratch.remove();
  }
}
