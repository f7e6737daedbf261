/** The release whose promises are kept: its fixtures, and its program, built once from git history into the cache. */
import { existsSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../tools/sandbox/index.ts';
import { cacheDirectory, install } from '../../tools/sandbox/packages.ts';
import { succeed } from '../support/commands.ts';

export const RELEASE = '9df1134';
export const FIXTURES = join(PACKAGE_ROOT, 'test/fixtures', RELEASE);
export const TSC = createRequire(import.meta.url).resolve('typescript/bin/tsc');

export function fixture(name: string) {
  return JSON.parse(readFileSync(join(FIXTURES, name), 'utf8'));
}

/** With the dependencies of its own lock file, and without the console's pages. */
async function unpack(cwd: string, scratch: string) {
  const archive = join(scratch, 'source.tar');
  const paths = ['machines', 'src', 'package.json', 'package-lock.json', 'tsconfig.json'];
  await mkdir(cwd);
  await succeed('git', ['archive', `--output=${archive}`, RELEASE, ...paths]);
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

export async function buildRelease() {
  const name = `usher-${RELEASE}`;
  const root = join(cacheDirectory(), name);
  const cure = `fetch the commit ${RELEASE} with git fetch --unshallow`;
  const description = `usher ${RELEASE} from git history`;
  if (!existsSync(root)) await install({ name, description, installer: 'git', binDirectories: [], cure, unpack });
  return { root, bin: join(root, 'dist/src/cli/usher.js') };
}

/** Its own client of the history stream, so that what is stored is stored as it would store it. */
export async function releasedHistory(root: string, url: string) {
  const connection = await createRequire(join(root, 'package.json'))('nats').connect({ servers: url });
  const { HistoryStream } = await import(join(root, 'dist/src/history/stream.js'));
  const stream = new HistoryStream(connection, 'usher');
  await stream.ensure();
  return { stream, close: () => connection.close() };
}
