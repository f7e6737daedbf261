/** The second half of `npm run build`. Only this file and the chart's need esbuild and elkjs. */
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { ASSETS } from '../src/util/assets.ts';
import { buildChart } from './chart/build.ts';

await buildChart();
await build({
  absWorkingDir: fileURLToPath(new URL('../../src/console/page', import.meta.url)),
  entryPoints: ['main.ts', 'inspect.ts', 'style.css', 'report.css', 'index.html', 'inspect.html', 'icon.svg'],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: fileURLToPath(ASSETS),
  bundle: true,
  format: 'esm',
  target: 'es2023',
  logLevel: 'warning',
});
