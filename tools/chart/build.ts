/** A step of `npm run build`: draws the chart. ELK takes seconds, so it runs only when its inputs have changed. */
import { hash } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { workloadMachine } from '../../machines/workload/machine.ts';
import { ASSETS, readAsset } from '../../src/util/assets.ts';
import { graphOf } from './graph.ts';
import { layOut } from './layout.ts';
import { toSvg } from './svg.ts';
import { toConfig, toMermaid } from './text.ts';

export async function buildChart(): Promise<void> {
  const graph = graphOf(workloadMachine);
  await mkdir(ASSETS, { recursive: true });
  await writeFile(new URL('chart.mermaid', ASSETS), toMermaid(graph));
  await writeFile(new URL('chart.json', ASSETS), JSON.stringify(toConfig(workloadMachine), null, 2));
  const code = ['./build.js', './layout.js', './svg.js', '../../../node_modules/elkjs/package.json'];
  const sources = await Promise.all(code.map((path) => readFile(new URL(path, import.meta.url), 'utf8')));
  const digest = hash('sha256', JSON.stringify([graph, sources]));
  if (digest === (await readAsset('chart.digest').catch(() => undefined))) return;

  const whole = await Promise.all(graph.regions.map((region) => layOut(graph, region)));
  // The console reads views, which show the lifecycle and not the flush.
  const lifecycle = graph.regions.filter(({ id }) => id === 'lifecycle');
  const compact = await Promise.all(lifecycle.map((region) => layOut(graph, region, { labels: false })));
  await writeFile(new URL('chart.svg', ASSETS), toSvg(whole));
  await writeFile(new URL('lifecycle.svg', ASSETS), toSvg(compact));
  await writeFile(new URL('chart.digest', ASSETS), digest);
}
