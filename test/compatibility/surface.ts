/** What scripts and dashboards can depend on, as lists of names. A later release may only add to each list. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transform } from 'esbuild';
import { freePort, type Nats } from '../../tools/sandbox/index.ts';
import { execute, kubectl, succeed } from '../support/commands.ts';
import type { World } from '../support/world.ts';
import { FIXTURES, type Release } from './release.ts';

const PAGES = [
  '/',
  '/main.js',
  '/lifecycle.svg',
  '/inspect',
  '/inspect.js',
  '/style.css',
  '/icon.svg',
  '/api/inspector',
  '/api/plans',
];
const PROBES = ['/healthz', '/readyz', '/metrics'];

/** However old the fixtures get, the report reaches them. */
const REPORT = ['report', '--since', '3650d'];

const sorted = (names: string[]) => [...new Set(names)].sort();

/** Each leaf of a JSON value, such as `checks[].name: string`. */
function fieldsOf(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
  if (typeof value !== 'object' || value === null) return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, field]) => fieldsOf(field, `${path}.${key}`));
}

/** Each command's arguments, flags, short forms, variables and choices. */
export async function flagsOf(bin: string) {
  const names: string[] = [];
  const commands = await succeed(process.execPath, [bin, '--help']);
  for (const [, command, rest] of commands.matchAll(/^ {2}(\w+) \[options\]((?: <\w+>)*)/gm)) {
    names.push(`${command} needs ${rest!.split('<').length - 1} arguments`);
    const help = await succeed(process.execPath, [bin, command!, '--help']);
    for (const option of help.split(/\n {2}(?=-)/).slice(1)) {
      const [, short, long, value] = /^(?:(-\w), )?(--[\w-]+)( <)?/.exec(option)!;
      const choices = /choices:((\s+"[\w.]+",?)+)/.exec(option)?.[1]?.match(/[\w.]+/g) ?? [];
      const forms = [value ? 'VALUE' : 'alone', short, /env:\s+(\w+)/.exec(option)?.[1], ...choices];
      names.push(...forms.flatMap((form) => (form ? `${command} ${long} ${form}` : [])));
    }
  }
  return sorted(names);
}

/** What a release's consumer program prints, when `kueue-usher` is the package at `root`. */
export async function consumerOutput(release: Release, root: string) {
  const { code } = await transform(readFileSync(join(FIXTURES, release, 'consumer.ts'), 'utf8'), { loader: 'ts' });
  return JSON.parse(await succeed(process.execPath, ['--input-type=module'], { cwd: root, input: code }));
}

/** Starts a worker with everything on, and gives the ways to ask it. */
export async function startServing(world: World, nats: Nats, bin: string) {
  const site = `127.0.0.1:${await freePort()}`;
  const natsFlags = ['--nats', nats.urls[0]!];
  const kubeFlags = ['--kubeconfig', world.cluster.kubeconfig];
  const worker = await world.startWorker([...natsFlags, '--worker-id', 'serving', '--console', site], undefined, {
    bin,
  });
  const api = async (path: string) => (await fetch(`http://${site}${path}`)).json();
  /** Nothing, from a release that lacks the command. */
  const print = async (...args: string[]) => (await execute(process.execPath, [bin, ...args])).stdout;
  const json = async (...args: string[]) => JSON.parse((await print(...args, '-o', 'json')) || '{}');

  const routes = async () => {
    const urls = [...PAGES.map((path) => `http://${site}${path}`), ...PROBES.map((path) => worker.httpUrl + path)];
    const answers = await Promise.all([...urls, `http://${site}/api/inspect?workload=a/b`].map((url) => fetch(url)));
    await Promise.all(answers.map(({ body }) => body?.cancel()));
    return sorted(
      answers
        .filter(({ ok }) => ok)
        .map(
          ({ url, status, headers }) =>
            `${new URL(url).pathname} ${status} ${headers.get('content-type')?.split(';')[0]}`,
        ),
    );
  };

  const fields = async (keys: string[]) => {
    const [namespace, name] = keys.findLast((key) => key.startsWith('waiting-step-2'))!.split('/');
    const answers: [string, unknown][] = [
      ['explain', await json('explain', name!, '-n', namespace!, ...kubeFlags, ...natsFlags)],
      ['list', await json('list', '-A', ...kubeFlags)],
      ['doctor', await json('doctor', ...kubeFlags, ...natsFlags)],
      ['shards', await json('shards', ...natsFlags)],
      ['report', await json(...REPORT, ...natsFlags)],
      ['/api/overview', await api('/api/overview')],
      ['/api/plans', await api('/api/plans')],
    ];
    for (const key of keys)
      for (const path of ['/api/workload', '/api/history']) answers.push([path, await api(`${path}?workload=${key}`)]);
    return sorted(answers.flatMap(([source, answer]) => fieldsOf(answer, `${source} `)));
  };

  /** The headings of each table, in order. */
  const columns = async () => {
    const tables = {
      list: await print('list', '-A', ...kubeFlags),
      'list -o wide': await print('list', '-A', '-o', 'wide', ...kubeFlags),
      shards: await print('shards', ...natsFlags),
      report: /^TOTAL .*/m.exec(await print(...REPORT, ...natsFlags))?.[0] ?? '',
      'report -o csv': await print(...REPORT, '-o', 'csv', ...natsFlags),
      'kubectl get provisioningplans': await kubectl(world.cluster, ['get', 'provisioningplans']),
    };
    return Object.fromEntries(
      Object.entries(tables).map(([name, text]) => [name, text.split('\n')[0]!.split(/ {2,}|,/)]),
    );
  };

  /** By namespace, the report's figures that do not grow with time. */
  const waits = async () => {
    const lines: Record<string, unknown>[] = (await json(...REPORT, ...natsFlags)).by?.namespace ?? [];
    return Object.fromEntries(
      lines.map(({ name, jobs, gotMachines, failed, stillWaiting }) => [
        name,
        { jobs, gotMachines, failed, stillWaiting },
      ]),
    );
  };

  /** Types, the names of labels, and the values of `state`. */
  const metrics = async () => {
    const lines = (await (await fetch(`${worker.httpUrl}/metrics`)).text()).split('\n');
    const names = lines.flatMap((line) => {
      const [, metric, labels = ''] = /^(usher_\w+)(\{.*\})? /.exec(line) ?? [];
      if (!metric) return line.startsWith('# TYPE usher_') ? line.slice('# TYPE '.length) : [];
      return [...labels.matchAll(/(\w+)="(.*?)"/g)].map(
        ([pair, label]) => `${metric} ${label === 'state' ? pair : label}`,
      );
    });
    return sorted(names);
  };

  const states = async (): Promise<Record<string, string>> =>
    Object.fromEntries((await api('/api/overview')).rows.map(({ key, state }) => [key, state]));

  return { worker, api, routes, fields, columns, waits, metrics, states };
}
