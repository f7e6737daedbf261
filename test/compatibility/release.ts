/** The releases whose promises are kept: their fixtures, and their programs, built once from git history into the cache. */
import { existsSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../tools/sandbox/index.ts';
import { cacheDirectory, install } from '../../tools/sandbox/packages.ts';
import { succeed } from '../support/commands.ts';

/** By commit, oldest first: each one's NATS client, and its module for the history stream. */
const MODULES = {
  '9df1134': { nats: 'nats', stream: 'dist/src/history/stream.js' },
  '5151c54': { nats: '@nats-io/transport-node', stream: 'dist/src/observability/history/stream.js' },
};

export type Release = keyof typeof MODULES;
export const RELEASES = Object.keys(MODULES) as Release[];
export const FIXTURES = join(PACKAGE_ROOT, 'test/fixtures');
export const TSC = createRequire(import.meta.url).resolve('typescript/bin/tsc');

/** That release, and those after it. */
export const since = (first: Release) => RELEASES.slice(RELEASES.indexOf(first));

export function fixture(release: Release, name: string) {
  return JSON.parse(readFileSync(join(FIXTURES, release, name), 'utf8'));
}

/** With the dependencies of its own lock file, and without the console's pages. */
async function unpack(release: Release, cwd: string, scratch: string) {
  const archive = join(scratch, 'source.tar');
  const paths = ['machines', 'src', 'deploy', 'package.json', 'package-lock.json', 'tsconfig.json'];
  await mkdir(cwd);
  await succeed('git', ['archive', `--output=${archive}`, release, ...paths]);
  await succeed('tar', ['-xf', archive], { cwd });
  await succeed('npm', ['ci', '--omit=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'], {
    cwd,
  });
  await succeed(
    process.execPath,
    [TSC, '--noCheck', '--declaration', 'false', '--incremental', 'false', '--tsBuildInfoFile', 'null'],
    { cwd },
  );
}

/** These exist once it is built. */
export function pathsOf(release: Release) {
  const root = join(cacheDirectory(), `release-${release}`);
  return { root, bin: join(root, 'dist/src/cli/usher.js'), deploy: join(root, 'deploy') };
}

export async function buildRelease(release: Release = '9df1134') {
  if (!existsSync(pathsOf(release).root))
    await install({
      name: `release-${release}`,
      description: `usher ${release} from git history`,
      installer: 'git',
      binDirectories: [],
      cure: `fetch the commit ${release} with git fetch --unshallow`,
      unpack: (target, scratch) => unpack(release, target, scratch),
    });
  return pathsOf(release);
}

/** Through its own client of the history stream, so that the records are stored as it would store them. */
export async function storeHistory(release: Release, url: string, records: readonly object[]) {
  const { root } = pathsOf(release);
  const connection = await createRequire(join(root, 'package.json'))(MODULES[release].nats).connect({ servers: url });
  const { HistoryStream } = await import(join(root, MODULES[release].stream));
  const stream = new HistoryStream(connection, 'usher');
  await stream.ensure();
  for (const [index, record] of records.entries()) await stream.append(record, `${release}.${index}`);
  await connection.close();
}
