import { connect } from '@nats-io/transport-node';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { timestamp } from '../../machines/rules/text.ts';
import { examine, type DoctorOptions } from '../../src/commands/doctor/examine.ts';
import { examineFleet } from '../../src/commands/doctor/fleet.ts';
import * as kinds from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, DEFAULT_CONTROLLER_NAME, isConditionTrue } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { heartbeatSubject, type Heartbeat } from '../../src/sharding/heartbeat.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { startServer } from '../../tools/sandbox/tools.ts';
import { doctor, faultsIn, kubectl, readerOf, usher } from '../support/commands.ts';
import { auditedCalls, isWrite } from '../support/record.ts';
import type { Scene } from '../support/scene.ts';
import { World } from '../support/world.ts';

const { build } = sandbox;
const world = new World({ lifecycle: false });
const IDENTITY = { controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' } as const;
let nats: Awaited<ReturnType<typeof sandbox.startNats>>;
let natsUrl: string;
let worker: sandbox.WorkerProcess;

/** In this process, which spares a start-up for each fault. */
function findings(options: Partial<DoctorOptions> = {}) {
  const { kubeconfig } = world.cluster;
  return examine({ ...IDENTITY, kubeconfig, nats: [], natsPrefix: 'usher', patience: 1, ...options });
}

async function faults(topic: string, options?: Partial<DoctorOptions>) {
  return faultsIn((await findings(options)).filter((finding) => finding.topic === topic));
}

async function sceneWithQueue(options?: Parameters<typeof world.scene>[0]) {
  const scene = await world.scene(options);
  await scene.add(build.clusterQueue(scene.check, { checks: [scene.check] }));
  return scene;
}

beforeAll(async () => {
  nats = await sandbox.startNats({ args: ['--user', 'usher', '--pass', 'right'] });
  natsUrl = nats.urls[0]!.replace('//', '//usher:right@');
});
afterAll(() => nats.stop());

/** doctor judges a whole cluster, so tests that change one cannot share it. */
async function emptyCluster() {
  await world.start();
  return () => world.stop();
}

async function clusterWithWorker() {
  const stop = await emptyCluster();
  worker = await world.startWorker(['--nats', natsUrl, '--worker-id', 'one']);
  world.onStop(worker.stop);
  return stop;
}

describe('the command', () => {
  beforeEach(clusterWithWorker);

  it('warns of a cluster with no check, which fails only with --strict', async () => {
    const args = ['--kubeconfig', world.cluster.kubeconfig];
    const [lenient, strict] = await Promise.all([doctor(args), usher(['doctor', '--strict', ...args])]);
    expect(lenient).toMatchObject({
      code: 0,
      passed: true,
      faults: [expect.stringContaining('No AdmissionCheck has')],
    });
    expect(strict.code).toBe(1);
    expect(strict.stdout).toMatch(/^warning +checks +No AdmissionCheck.*\n +Cure: Create one with `usher init`/m);
  });

  it('passes a healthy cluster on every topic, and changes nothing', async () => {
    const healthy = await sceneWithQueue();
    await healthy.run();
    const kubeconfig = world.cluster.kubeconfigFor('autoscaler');
    const report = await doctor(['--strict', '--patience', '1s', '--kubeconfig', kubeconfig, '--nats', natsUrl]);
    expect(report).toMatchObject({ code: 0, faults: [] });
    expect(report.findings.map(({ level, topic }) => `${level} ${topic}`)).toEqual(
      ['api', 'permissions', 'nats', 'workers', 'workers', 'checks', 'classes', 'backoff', 'topology'].map(
        (topic) => `ok ${topic}`,
      ),
    );
    const posts = auditedCalls(world.cluster, 'autoscaler').filter(isWrite);
    expect(new Set(posts.map(({ what }) => what))).toEqual(new Set(['create selfsubjectaccessreviews']));
  });

  it('exits with 1 and one finding when the API server does not answer', async () => {
    const server = `https://127.0.0.1:${await sandbox.freePort()}`;
    const report = await doctor(['--kubeconfig', world.cluster.kubeconfigFor('admin', server)]);
    expect(report).toMatchObject({
      code: 1,
      faults: [expect.stringContaining(`error api: The API server at ${server} does not`)],
    });
  });
});

describe('permissions', () => {
  beforeEach(emptyCluster);

  it('names refused credentials, and each kind that the caller may not read', async () => {
    const stranger = await findings({ kubeconfig: world.cluster.kubeconfigFor({ token: 'expired' }) });
    expect(faultsIn(stranger)).toEqual(['error api: The API server refused the credentials.']);
    expect(await faults('api', { kubeconfig: world.cluster.kubeconfigFor('nobody') })).toContainEqual(
      expect.stringContaining('Permission to read workloads.kueue.x-k8s.io was refused'),
    );
  });

  it('names the one verb that a ServiceAccount lacks', async () => {
    const options = { serviceAccount: 'usher-system/usher' };
    await kubectl(world.cluster, ['apply', '-k', 'deploy/overlays/single']);
    await expect.poll(() => faults('permissions', options)).toEqual([]);
    const patch = JSON.stringify([{ op: 'replace', path: '/rules/1/resources', value: ['admissionchecks/status'] }]);
    await kubectl(world.cluster, ['patch', 'clusterrole/usher', '--type=json', '-p', patch]);
    await expect
      .poll(() => faults('permissions', options))
      .toEqual([
        'error permissions: ServiceAccount usher-system/usher may not: patch workloads.kueue.x-k8s.io/status.',
      ]);
  });

  it('lets the reader role examine all but another account', async () => {
    const options = { kubeconfig: await readerOf(world.cluster), serviceAccount: 'usher-system/usher' };
    await world.startWorker();
    await sceneWithQueue();
    await expect
      .poll(async () => faultsIn(await findings(options)))
      .toEqual([expect.stringContaining('cannot be reviewed')]);
  });
});

describe.concurrent('NATS and the workers', () => {
  beforeAll(clusterWithWorker);

  const on = async (url: string, more: Partial<DoctorOptions> = {}) =>
    faultsIn(await examineFleet({ ...IDENTITY, nats: [new URL(url)], natsPrefix: 'usher', ...more }));

  /** A real worker would refuse to stay in most of these fleets, so their heartbeats are played. */
  async function fleetFaults(prefix: string, ...beats: Partial<Heartbeat>[]) {
    const connection = await connect({ servers: new URL(natsUrl).host, user: 'usher', pass: 'right' });
    const base = { v: 1, sequence: 1, state: 'joined', startedAt: 0, shards: 2, lifecycle: 'self', actors: 0 };
    const timer = setInterval(() => {
      for (const [index, beat] of beats.entries()) {
        const own = { id: `w${index}`, instance: `${index}`, controllerName: DEFAULT_CONTROLLER_NAME, owned: [index] };
        connection.publish(heartbeatSubject(prefix), JSON.stringify({ ...base, ...own, ...beat }));
      }
    }, 50);
    try {
      return await on(natsUrl, { natsPrefix: prefix });
    } finally {
      clearInterval(timer);
      await connection.close();
    }
  }

  it('names a server that is away, and a wrong password without quoting it', async () => {
    const away = `127.0.0.1:${await sandbox.freePort()}`;
    expect(await on(`nats://${away}`)).toEqual([expect.stringContaining(`error nats: Cannot reach NATS at ${away}`)]);
    expect(await on(natsUrl.replace('right', 'wrong'))).toEqual([
      `error nats: NATS at ${new URL(natsUrl).host} refused the credentials.`,
    ]);
  });

  it('warns of a server without JetStream, and finds no worker on it', async ({ expect }) => {
    const port = await sandbox.freePort();
    const server = await startServer(
      'nats-server',
      ['--addr', '127.0.0.1', '--port', `${port}`],
      world.cluster.directory,
    );
    world.onStop(server.kill);
    await expect
      .poll(() => on(`nats://127.0.0.1:${port}`))
      .toEqual([
        expect.stringMatching(/^warning nats: .* has no working JetStream/),
        'error workers: No worker is heard under the prefix "usher".',
      ]);
  });

  it('notices that the workers run with other flags than the examination', async () => {
    expect(await on(natsUrl, { lifecycle: 'kueue' })).toEqual([
      'warning workers: Workers run with --lifecycle self, but this examination is for kueue.',
    ]);
  });

  it.each<[string, Partial<Heartbeat>, ...string[]]>([
    ['sound', {}],
    ['shards', { shards: 4 }, 'error workers: Workers disagree on --shards: 2 (w0) against 4 (w1).'],
    ['mode', { lifecycle: 'kueue' }, 'error workers: Workers disagree on --lifecycle: self (w0) against kueue (w1).'],
    ['twins', { id: 'w0' }, 'error workers: Two workers have the id w0.'],
    ['blind', { state: 'blind' }, 'warning workers: Worker w1 does not hear its own heartbeats.'],
    ['syncing', { state: 'syncing' }, 'warning workers: Worker w1 has not finished listing.'],
    ['overlap', { owned: [0, 1] }, 'warning workers: Some shards have two owners, which wastes calls.'],
    [
      'stale',
      { state: 'stale' },
      'warning workers: Worker w1 cannot watch the API server.',
      'error workers: 1 of 2 shards have no owner.',
    ],
  ])('judges a fleet: %s', async (prefix, second, ...expected) => {
    expect(await fleetFaults(prefix, {}, second)).toEqual(expected);
  });
});

describe('checks, classes and queues', () => {
  beforeEach(clusterWithWorker);

  it('names a missing config, a plan’s missing config, an unused check and a missing one', async () => {
    const healthy = await sceneWithQueue();
    const objects = [
      build.check('no-config'),
      build.plan('gap', { steps: [{ config: healthy.check }, { config: 'absent' }] }),
      build.check('gap', { plan: 'gap' }),
      build.clusterQueue('broken', { checks: ['gap', 'nowhere'] }),
    ];
    await sandbox.createAll(world.client, ...objects);
    expect((await faults('checks')).sort()).toEqual([
      'error checks: AdmissionCheck gap is inactive, which stops its queues: step 2 of ProvisioningPlan "gap": ProvisioningRequestConfig "absent" not found.',
      'error checks: AdmissionCheck no-config is inactive, which stops its queues: ProvisioningRequestConfig "no-config" not found.',
      'error checks: ClusterQueue broken is stopped: it lists AdmissionCheck nowhere, which does not exist.',
      'warning checks: No ClusterQueue lists AdmissionCheck no-config.',
    ]);
  });

  it('suspects an unknown class, blames it once a request is ignored, and clears it once one is answered', async () => {
    const scene = await sceneWithQueue({ config: { provisioningClassName: 'example.com' } });
    expect(await faults('classes')).toEqual([
      `warning classes: ProvisioningRequestConfig ${scene.check} has class example.com, which no known autoscaler answers.`,
    ]);
    await scene.start();
    expect(await faults('classes', { patience: 600_000 })).toEqual([expect.stringMatching(/^warning/)]);
    await expect
      .poll(() => faults('classes'))
      .toEqual([
        `error classes: No autoscaler has answered these requests of class example.com: ${scene.namespace}/${scene.requestName()}.`,
      ]);
    await scene.answer('Accepted');
    expect(await faults('classes')).toEqual([]);
    await (await sceneWithQueue()).editConfig({ parameters: { ValidUntilSeconds: '60' } });
    expect(await faults('classes')).toEqual([
      expect.stringContaining('sets ValidUntilSeconds, which cluster-autoscaler never reads'),
    ]);
  });

  it('warns of a request step whose domain nothing can pin', async () => {
    const key = 'zone';
    const steps = [
      { config: 'listed', sameDomain: { key, values: ['a'] } },
      { config: 'open', sameDomain: { key } },
    ];
    const scene = await sceneWithQueue({ plan: { steps } });
    const own = async () => (await faults('checks')).filter((fault) => fault.includes('sameDomain'));
    expect(await own()).toEqual([
      expect.stringContaining(`warning checks: Step 2 of AdmissionCheck ${scene.check} has sameDomain with no values`),
    ]);
    const podSetUpdates = { nodeSelector: [{ key, valueFromProvisioningClassDetail: 'SelectedZone' }] };
    await scene.editConfig({ podSetUpdates }, `${scene.check}-open`);
    expect(await own()).toEqual([]);
  });

  it('names flavors that a plan does not name, cannot reach, cannot tell apart or leaves unchecked', async () => {
    const on = (more: object) => ({ provider: 'Placeholders', ...more });
    await sandbox.createAll(
      world.client,
      ...build.placeholderSetup(),
      ...['spot', 'dear'].map((pool) => build.flavor(pool, { nodeLabels: { pool } })),
      build.plan('named', { steps: ['spot', 'absent'].map((flavor) => on({ flavor })) }),
      build.plan('unnamed', { steps: [on({ nodeSelector: { pool: 'dear' } })] }),
      ...['named', 'unnamed'].map((plan) => build.check(plan, { plan })),
      build.clusterQueue('a', {
        flavors: ['default', 'spot', 'dear'],
        checks: [{ name: 'named', onFlavors: ['default', 'spot'] }],
      }),
      build.clusterQueue('b', { flavors: ['spot', 'dear'], checks: ['unnamed'] }),
    );
    expect(await faults('flavors')).toEqual(
      [
        /a lists .* has no flavor absent/,
        /no node label tells flavor default from spot/,
        /onFlavors leaves out dear/,
        /b lists .* step 1 fits only some/,
      ].map((text) => expect.stringMatching(text)),
    );
  });

  it('wants the marker check on each topology-aware flavor, and wants it to request nothing', async () => {
    const healthy = await sceneWithQueue();
    await healthy.add(
      build.flavor('racks', { nodeLabels: { pool: 'a' }, topologyName: 'racks' }),
      build.clusterQueue('racks', { flavor: 'racks', checks: [healthy.check] }),
    );
    await kubectl(world.cluster, ['apply', '-f', 'deploy/examples/topology-marker.yaml']);
    const withCheck = async (check: object) => {
      const admissionChecksStrategy = { admissionChecks: [{ name: healthy.check }, check] };
      await world.client.merge(kinds.CLUSTER_QUEUES, { name: 'racks' }, { spec: { admissionChecksStrategy } });
      return faults('topology');
    };
    const lacking = [expect.stringMatching(/^error topology: ClusterQueue racks .* flavor racks but no marker check/)];
    expect(await faults('topology')).toEqual(lacking);
    expect(await withCheck({ name: 'topology-marker', onFlavors: ['default'] })).toEqual(lacking);
    expect(await withCheck({ name: await healthy.addCheck('twice', BUILT_IN_CONTROLLER_NAME) })).toEqual([
      expect.stringMatching(/^warning topology: .* requests machines too/),
    ]);
    expect(await withCheck({ name: 'topology-marker' })).toEqual([]);
  });
});

describe('Workloads', () => {
  beforeEach(clusterWithWorker);

  const key = (scene: Scene) => `${scene.namespace}/train`;

  it('names one that is blocked', async () => {
    const scene = await sceneWithQueue();
    await scene.submit();
    await scene.reserve({ flavor: 'absent' });
    await scene.checkSays(/does not exist/);
    await expect.poll(() => faults('workers')).toEqual([`warning workers: Workers cannot proceed with ${key(scene)}.`]);
  });

  it('names one whose owner does not release its quota', async () => {
    const scene = await sceneWithQueue();
    await scene.start();
    await scene.answer('Failed');
    await scene.untilTrue('Evicted');
    await expect
      .poll(() => faults('backoff'))
      .toEqual([`warning backoff: Quota is still held after an eviction by ${key(scene)}.`]);
    await sandbox.release(world.client, scene.ref);
    expect(await faults('backoff')).toEqual([]);
  });

  it('with no worker, names the writes that are due, the check that is not marked, and a stranded backoff', async () => {
    const stranded = await sceneWithQueue({ config: { retryStrategy: { backoffBaseSeconds: 600 } } });
    await stranded.start();
    await stranded.answer('Failed');
    await stranded.untilTrue('Evicted');
    await sandbox.release(world.client, stranded.ref);
    await worker.stop();
    const status = { requeueState: { requeueAt: timestamp(Date.now() - 60_000) } };
    const asUsher = { subresource: 'status', query: { fieldManager: DEFAULT_CONTROLLER_NAME } };
    await world.client.merge(kinds.WORKLOADS, stranded.ref, { status }, asUsher);
    const waiting = await sceneWithQueue();
    await waiting.submit();
    await waiting.reserve();
    await expect
      .poll(async () => faultsIn(await findings()))
      .toEqual(
        expect.arrayContaining([
          expect.stringMatching(
            new RegExp(`^error workers: No worker has made the writes that are due for .*${key(waiting)}`),
          ),
          `error checks: AdmissionCheck ${waiting.check} is sound, but no worker has marked it Active since it changed.`,
          `error backoff: The backoff is over, but Kueue cannot remove the requeueAt that usher set on ${key(stranded)}.`,
        ]),
      );
  });

  it('names quota that is held through a backoff with --lifecycle kueue', async () => {
    await worker.stop();
    await world.startWorker(['--lifecycle', 'kueue']);
    const scene = await sceneWithQueue();
    await scene.start();
    await scene.answer('Failed');
    await scene.checkIs('Retry');
    expect(isConditionTrue(scene.workload, 'QuotaReserved')).toBe(true);
    await expect
      .poll(() => findings({ lifecycle: 'kueue' }))
      .toContainEqual({
        topic: 'backoff',
        level: 'warning',
        message: `Quota is held through a backoff by ${key(scene)}.`,
        cure: expect.stringContaining('--lifecycle self'),
      });
  });
});

it('names an API version that the cluster does not serve', async () => {
  onTestFinished(await clusterWithWorker());
  await sceneWithQueue();
  await world.client.delete(kinds.CRDS, { name: kinds.qualifiedName(REQUESTS) });
  await expect
    .poll(async () => (await findings()).filter(({ level }) => level === 'error'))
    .toEqual([
      {
        topic: 'api',
        level: 'error',
        message: 'The cluster does not serve provisioningrequests.autoscaling.x-k8s.io in autoscaling.x-k8s.io/v1.',
        cure: expect.stringMatching(/^Use provider: Placeholders.*if the autoscaler is cluster-autoscaler.* CRD\.$/),
      },
    ]);
});
