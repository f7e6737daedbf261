/** usher converges through each failure of the API server, with one request and no hot loop. */
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { proxiedScene } from '../support/proxied.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false, restarts: true });
const CALLS = ['GET workloads', 'POST podtemplates', 'POST provisioningrequests', 'PATCH workloads/status'];
const gaps = (calls: { at: number }[]) => calls.slice(1).map(({ at }, index) => at - calls[index]!.at);

describe.concurrent('a failing API server', () => {
  test.for([409, 500, 503])('%i on each kind of call', async (code, { expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    for (const what of CALLS) proxy.intercept(what, (exchange) => exchange.refuse(code));
    await s.run();
    expect([s.created.length, s.templates.length, s.status()?.message]).toEqual([1, 1, '']);
    expect(CALLS.flatMap(calls).length).toBeLessThan(20);
  });

  test('a lasting 500 is tried less and less often', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    proxy.intercept('PATCH workloads/status', (exchange) => exchange.refuse(500), { times: 4 });
    await s.run();
    gaps(calls('PATCH workloads/status')).forEach((gap, index) => expect(gap).toBeGreaterThan(240 * 2 ** index));
  });

  test('429 is obeyed for as long as Retry-After says, and shows on no check', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    const throttled = ['WATCH workloads', 'POST provisioningrequests', 'PATCH workloads/status'];
    for (const what of throttled) proxy.intercept(what, (exchange) => exchange.refuse(429, { 'retry-after': '2' }));
    await start();
    await s.run();
    for (const what of throttled) expect(gaps(calls(what))[0]).toBeGreaterThan(1_990);
    expect(JSON.stringify(s.versions)).not.toContain('Error creating');
  });

  test('writes succeed and their replies are lost', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    await start();
    for (const what of [...CALLS, 'DELETE provisioningrequests'])
      proxy.intercept(what, (exchange) => exchange.forward({ lose: true }));
    await s.start();
    await s.answer('Failed');
    await s.swept();
    await s.settle();
    expect([
      s.created.length,
      s.status()?.retryCount,
      s.workload.status?.schedulingStats?.evictions?.[0]?.count,
    ]).toEqual([1, 1, 1]);
  });

  test('a watch goes silent while a write awaits its view', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    await start();
    proxy.silence('provisioningrequests');
    await s.run();
    expect(s.created).toHaveLength(1);
  });

  test('a watch lags far behind a write, which is not sent again', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    const catchUp = proxy.lag('workloads');
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    const watches = calls('WATCH workloads').length;
    await s.until('the watch to be doubted', () => calls('WATCH workloads').length > watches);
    catchUp();
    await s.settle();
    expect(calls('PATCH workloads/status')).toHaveLength(1);
  });

  test('a server that comes back refuses for a moment, and a starting worker outlasts that', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    proxy.intercept('LIST workloads', (exchange) => exchange.refuse(503), { times: 4 });
    proxy.intercept('LIST workloads', (exchange) => exchange.refuse(403));
    await start();
    await s.run();
    expect(calls('LIST workloads').map(({ code }) => code)).toEqual([503, 503, 503, 503, 403, 200]);
  });

  test('a starting worker does not go without an optional kind that was refused for a moment', async ({
    expect,
    onTestFinished,
  }) => {
    const { proxy, start, calls } = await proxiedScene(world, onTestFinished);
    proxy.intercept('LIST nodes', (exchange) => exchange.refuse(403), { times: 4 });
    await start();
    expect(calls('LIST nodes').map(({ code }) => code)).toEqual([403, 403, 403, 403, 200]);
  });

  test('a large list comes compressed', async ({ expect, onTestFinished }) => {
    const { s, start, calls } = await proxiedScene(world, onTestFinished);
    await s.submit();
    // The server compresses only a large answer.
    await s.client.merge(kinds.WORKLOADS, s.ref, { metadata: { annotations: { padding: 'é'.repeat(100_000) } } });
    await s.reserve();
    await start();
    await s.request();
    expect(calls('LIST workloads')).toMatchObject([{ acceptEncoding: 'gzip', code: 200 }]);
  });

  test('a watch goes silent with nothing to give it away', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    await start();
    proxy.silence('workloads');
    await s.run();
    expect(s.created).toHaveLength(1);
  });

  test('a watch ends with 410, and the relist tells of the deletion that it missed', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    const { metadata } = await s.start();
    await s.answer('Accepted', { message: 'seen' });
    await s.checkSays('seen');
    const catchUp = proxy.lag('provisioningrequests');
    await s.client.delete(REQUESTS, metadata);
    proxy.expire('provisioningrequests');
    catchUp();
    await s.until('the request again', () => s.created.length === 2);
    expect(calls('LIST provisioningrequests')).toHaveLength(2);
  });

  test('lists come in pages, and one expires halfway', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    for (const name of ['a', 'b', 'c', 'd', 'e']) await s.submit({}, name);
    await s.submit();
    await s.reserve();
    proxy.intercept(
      'LIST workloads',
      (exchange) => {
        exchange.call.url.searchParams.set('limit', '2');
        return calls('LIST workloads').length === 2 ? exchange.refuse(410) : exchange.forward();
      },
      { times: Infinity },
    );
    await start();
    await s.request();
    expect(
      calls('LIST workloads')
        .slice(0, 5)
        .map(({ url }) => url.searchParams.has('continue')),
    ).toEqual([false, true, false, true, true]);
  });

  test('the token expires, and the file has a new one', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, kubeconfig } = await proxiedScene(world, onTestFinished);
    const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
    const tokenFile = `${kubeconfig}.token`;
    const { token } = config.users[0].user;
    const adminToken = JSON.parse(readFileSync(world.cluster.kubeconfig, 'utf8')).users[0].user.token;
    writeFileSync(tokenFile, adminToken);
    writeFileSync(kubeconfig, JSON.stringify({ ...config, users: [{ ...config.users[0], user: { tokenFile } }] }));
    const worker = await start();
    writeFileSync(tokenFile, `${token}\n`);
    const refuseOld = (exchange) =>
      exchange.call.authorization?.includes(adminToken) ? exchange.refuse(401) : exchange.forward();
    for (const what of CALLS) proxy.intercept(what, refuseOld, { times: Infinity });
    await s.run();
    expect(s.writes).toHaveLength(3);
    expect(proxy.calls.filter(({ code }) => code === 401).length).toBeLessThan(6);
    expect(worker.logs.join()).not.toContain(adminToken);
  });
});

test('the API server restarts in the middle of a retry', async ({ onTestFinished }) => {
  world.worker = await world.startWorker();
  onTestFinished(world.worker.kill);
  const s = await world.scene({ config: { retryStrategy: { backoffBaseSeconds: 2 } } });
  await s.start();
  await s.answer('Failed');
  await s.untilTrue('Evicted');
  const readiness = async () => (await fetch(`${world.worker.httpUrl}/readyz`)).status;
  await world.cluster.restartApiServer(() => expect.poll(readiness).toBe(503));
  await s.until('the backoff to end', () => !s.workload.status?.requeueState);
  await s.reserve();
  await s.answer('Provisioned', {}, s.requestName(2));
  await s.checkIs('Ready');
  await expect.poll(readiness).toBe(200);
  expect(s.created).toHaveLength(2);
});
