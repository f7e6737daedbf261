/** The machines as they were before the chart decided, from git history. They found a state with no edges, so they can judge these. */
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { PACKAGE_ROOT } from '../../tools/sandbox/paths.ts';
import { succeed } from '../support/commands.ts';

const COMMIT = 'b24d351';

export async function machinesBefore(): Promise<typeof import('../../machines/index.ts')> {
  const cwd = join(PACKAGE_ROOT, 'node_modules/.cache', `usher-${COMMIT}`);
  await mkdir(cwd, { recursive: true });
  await succeed('git', ['archive', `--output=${cwd}/source.tar`, COMMIT, 'machines']);
  await succeed('tar', ['-xf', 'source.tar'], { cwd });
  const outfile = join(cwd, 'machines.mjs');
  await build({
    entryPoints: [join(cwd, 'machines/index.ts')],
    bundle: true,
    format: 'esm',
    packages: 'external',
    outfile,
  });
  return import(outfile);
}
