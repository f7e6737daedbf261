/** What overlays and Helm values can depend on, as lists of names. A later release may only add to each list. */
import { join } from 'node:path';
import { succeed } from '../support/commands.ts';
import { kustomize, parseManifests, type Manifest } from '../support/manifests.ts';

/** Each leaf as `path=value`, with a list's items under their names, as a patch finds them. Text goes line by line. */
function leavesOf(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => leavesOf(item, `${path}[${item?.name ?? ''}]`));
  if (typeof value !== 'object' || value === null) return `${value}`.split('\n').map((line) => `${path}=${line}`);
  return Object.entries(value).flatMap(([key, field]) => leavesOf(field, `${path}.${key}`));
}

const leavesIn = (manifests: Manifest[]) =>
  manifests.flatMap((each) => leavesOf(each, `${each.kind}/${each.metadata.name} `));

/** The names of objects, containers, variables, ports, volumes and images, and the labels that select pods. */
export async function overlayNames(deploy: string, target: string) {
  const leaves = leavesIn(await kustomize(join(deploy, target)));
  const isName = (leaf: string) => /^\S+ \.(metadata\.name(space)?=|spec\.(selector|\S*\]\.name=))/.test(leaf);
  const images = leaves.flatMap((leaf) => /^.*\]\.image=[^:]*/.exec(leaf) ?? []);
  return [...leaves.filter(isName), ...images];
}

export async function rendered(chart: string, values: object = {}) {
  const args = ['template', 'usher', chart, '--namespace=usher-system', '--values=-'];
  return leavesIn(parseManifests(await succeed('helm', args, { input: JSON.stringify(values) })));
}

/** What the values put into the manifests. A digest, or prose, that comes with them is no promise. */
export async function effectsOf(chart: string, values: object) {
  const [plain, given] = await Promise.all([rendered(chart), rendered(chart, values)]);
  const isIncidental = (leaf: string) => /^[^=]*(checksum|\.description|\.data\.\S+\.json=|\.spec\.groups)/.test(leaf);
  return given.filter((leaf) => !plain.includes(leaf) && !isIncidental(leaf));
}
