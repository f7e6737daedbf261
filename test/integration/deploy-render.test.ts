/** What the chart and kustomize render. The chart is the source: `npm run manifests` writes the rest from it. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { V1Deployment, V1RoleBinding } from '@kubernetes/client-node';
import { afterAll, describe, expect, test } from 'vitest';
import { scratchDirectory } from '../../tools/sandbox/index.ts';
import { execute, succeed } from '../support/commands.ts';
import { CHART, DEPLOY, find, kustomize, parseManifests, type Manifest } from '../support/manifests.ts';

const scratch = scratchDirectory('usher-render-');
afterAll(scratch.remove);

const HELM_TEMPLATE = ['template', 'usher', CHART, '--namespace=usher-system'];
const template = (...args: string[]) => succeed('helm', [...HELM_TEMPLATE, ...args]);

describe('after `npm run manifests`', () => {
  const header = (source: string) => `# Written by \`npm run manifests\` from deploy/${source}.\n`;

  test('the chart has the CRD of deploy/crds', async () => {
    const source = 'crds/provisioningplans.yaml';
    const text = header(source) + readFileSync(join(DEPLOY, source), 'utf8');
    await expect(text).toMatchFileSnapshot(join(CHART, 'files/provisioningplans.yaml'));
  });

  test.each([
    ['base/rbac.yaml', 'nats.mode=none'],
    ['base/viewer-roles.yaml', 'nats.mode=none'],
    ['base/workers.yaml', 'nats.mode=none'],
    ['nats/nats.yaml', 'nats.mode=bundled'],
    ['placeholders/placeholders.yaml', 'placeholders.enabled=true'],
    ['overlays/monitoring/monitoring.yaml', 'monitoring.enabled=true'],
  ])('%s is what the chart renders', async (file, setting) => {
    const source = `templates/${file.split('/').at(-1)}`;
    const documents = (await template('--set', setting, '--show-only', source)).split(/^---\n# Source: .*\n/m).slice(1);
    const text = header(`chart/${source}`) + documents.map((document) => `${document.trim()}\n`).join('---\n');
    // Kustomize fills it in. Only then do overlays' patches match, and its binding follow their `namespace:`.
    const portable = file.startsWith('placeholders') ? text : text.replace(/^ +namespace: "usher-system"\n/gm, '');
    await expect(portable).toMatchFileSnapshot(join(DEPLOY, file));
  });
});

/** Leaves out what differs with no effect: the order of objects and of variables. */
function comparable(manifests: Manifest[]) {
  find<V1Deployment>(manifests, 'Deployment', 'usher').spec!.template.spec!.containers[0]!.env!.sort((a, b) =>
    a.name.localeCompare(b.name),
  );
  return Object.fromEntries(manifests.map((each) => [`${each.kind} ${each.metadata.name}`, each]));
}

test.each([
  [['.', 'overlays/monitoring'], 'monitoring.enabled=true'],
  [['overlays/single'], 'nats.mode=none,replicas=1'],
  [['overlays/existing-nats'], 'nats.mode=existing'],
])('kustomize gives for %j what the chart gives for %s', async (targets, settings) => {
  const built = await Promise.all([...targets, 'placeholders'].map((target) => kustomize(join(DEPLOY, target))));
  // Helm makes the release's namespace itself.
  const objects = built.flat().filter(({ metadata }) => metadata.name !== 'usher-system');
  expect(comparable(objects)).toEqual(comparable(parseManifests(await template('--set', settings))));
});

test.each(['.', 'overlays/single', 'overlays/existing-nats'])(
  'an overlay on deploy/%s can choose the namespace and the image',
  async (target) => {
    const directory = join(scratch.path, target.replace(/\W/g, '-'));
    mkdirSync(directory);
    const resources = [target, 'overlays/monitoring'].map((each) => relative(directory, join(DEPLOY, each)));
    const images = [{ name: 'kueue-usher', newName: 'registry.example.com/usher', newTag: 'mine' }];
    writeFileSync(join(directory, 'kustomization.yaml'), JSON.stringify({ namespace: 'batch', resources, images }));
    const built = await kustomize(directory);
    expect(JSON.stringify(built)).not.toContain('usher-system');
    expect(find<V1RoleBinding>(built, 'ClusterRoleBinding', 'usher').subjects).toMatchObject([{ namespace: 'batch' }]);
    expect(JSON.stringify(find(built, 'Deployment', 'usher'))).toContain('"image":"registry.example.com/usher:mine"');
  },
);

describe('the chart', () => {
  test('passes helm lint, and renders the same twice, with no Secret and no hook', async () => {
    const values = ['-f', join(DEPLOY, 'examples/helm/values.yaml'), '--set=monitoring.enabled=true'];
    await succeed('helm', ['lint', '--strict', CHART, ...values]);
    const text = await template(...values);
    expect(await template(...values)).toBe(text);
    expect(text).not.toMatch(/^kind: Secret|helm.sh\/hook/m);
  });

  test('warns of a check whose plan its values lack', async () => {
    const notes = (...args: string[]) =>
      succeed('helm', ['install', ...HELM_TEMPLATE.slice(1), '--dry-run=client', ...args]);
    expect(await notes('--set=checks.gpus.plan=gpu')).toContain('The check gpus names gpu, which these values lack.');
    expect(await notes('-f', join(DEPLOY, 'examples/helm/values.yaml'))).not.toContain('these values lack');
  });

  // test/node shows that history then outlasts a rolling restart.
  test('starts the next NATS pod only when the last has its copy of the history', async () => {
    const nats = find<V1Deployment>(parseManifests(await template()), 'StatefulSet', 'usher-nats');
    expect(nats.spec!.template.spec!.containers[0]!.startupProbe?.httpGet?.path).toBe('/healthz');
  });

  test('grants no right over pods, nodes or volumes when placeholders are off', async () => {
    const text = await template('--set=placeholders.enabled=false');
    expect(text).not.toMatch(/resources: \[(pods|nodes|persistent)|^kind: (Namespace|PriorityClass)/m);
  });

  test.each([
    ['replica=2', /replica/],
    ['replicas=two', /replicas/],
    ['nats.mode=external', /mode/],
    ['image.repository=usher:1.0', /repository/],
    ['resources.limits.memory=2GB', /memory/],
    ['plans.gpus.maxInFlight=1', /steps/],
    ['plans.gpus.steps[0].timeout=null', /plans.gpus.steps.0.timeout has no value/],
    ['checks.gpus.plan=a,checks.gpus.config=b', /gpus/],
    ['history.sizeMiB=2000', /raise nats.bundled.maxStoreMiB/],
    ['placeholders.namespace=usher-system', /give it one of its own/],
  ])('refuses %s, and says why', async (setting, cause) => {
    const refusal = { code: 1, stderr: expect.stringMatching(cause) };
    expect(await execute('helm', [...HELM_TEMPLATE, '--set', setting])).toMatchObject(refusal);
  });
});
