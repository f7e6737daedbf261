/** A real Prometheus on loopback, with the shipped alerts and the labels that the PodMonitor gives. */
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, scratchDirectory, startChild, waitFor } from '../../tools/sandbox/index.ts';
import { CHART } from './manifests.ts';

interface Rule {
  name: string;
  query: string;
  health: string;
  state: string;
}

export async function startPrometheus() {
  const scratch = scratchDirectory('usher-prometheus-');
  const [config, targets] = ['config.json', 'targets.json'].map((file) => join(scratch.path, file)) as [string, string];
  const settings = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [join(CHART, 'files/alerts.yaml')],
    scrape_configs: [{ job_name: 'usher', file_sd_configs: [{ files: [targets], refresh_interval: '1s' }] }],
  };
  writeFileSync(config, JSON.stringify(settings));
  const address = `127.0.0.1:${await freePort()}`;
  const args = [
    `--config.file=${config}`,
    `--storage.tsdb.path=${scratch.path}/data`,
    `--web.listen-address=${address}`,
  ];
  const child = startChild('prometheus', ['prometheus', ...args]);
  await waitFor('Prometheus', async () => (await fetch(`http://${address}/-/ready`)).ok, {
    guard: child.assertRunning,
  });
  const start = `${Date.now() / 1000}`;

  async function ask<T>(path: string, parameters: Record<string, string> = {}) {
    const response = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`);
    if (!response.ok) throw new Error(`${parameters.query ?? path}: ${await response.text()}`);
    return ((await response.json()) as { data: T }).data;
  }

  return {
    scrape: (hosts: string[]) => {
      const groups = hosts.map((host, index) => ({ targets: [host], labels: { pod: `usher-${index}` } }));
      writeFileSync(`${targets}.new`, JSON.stringify(groups));
      renameSync(`${targets}.new`, targets);
    },
    /** Every value that the query has had since the start, with the labels of its series. */
    history: async (query: string) => {
      type Matrix = { result: { metric: Record<string, string>; values: [number, string][] }[] };
      const { result } = await ask<Matrix>('query_range', { query, start, end: `${Date.now() / 1000}`, step: '1' });
      return result.flatMap(({ metric, values }) => values.map(([, value]) => ({ labels: metric, value: +value })));
    },
    rules: async () => (await ask<{ groups: { rules: Rule[] }[] }>('rules')).groups.flatMap(({ rules }) => rules),
    stop: async () => {
      await child.kill();
      await scratch.remove();
    },
  };
}
