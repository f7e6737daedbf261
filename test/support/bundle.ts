/**
 * Vitest's global set-up: the built program as one bundle. The tests start it some 400 times, and loading its modules one
 * by one would double the cost of each start. The tests of the package, the demo and chaos run it as it is shipped.
 */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { PACKAGE_ROOT, SHIPPED_BIN } from '../../tools/sandbox/paths.ts';

export async function setup() {
  if (process.env.USHER_TEST_BIN) return;
  // As deep as the program, which finds its assets by a relative path.
  const outdir = join(PACKAGE_ROOT, 'dist/test', `${process.pid}`);
  await build({
    entryPoints: [SHIPPED_BIN],
    outdir,
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    external: ['../../tools/*'],
    banner: {
      js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
    },
    logLevel: 'error',
  });
  process.env.USHER_TEST_BIN = join(outdir, 'usher.js');
  return () => rm(outdir, { recursive: true });
}
