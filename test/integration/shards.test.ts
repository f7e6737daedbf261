/** Fleets of real workers on a real NATS. Each test has a prefix and a controller name of its own. */
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connect } from '@nats-io/transport-node';
import { beforeAll, describe, test } from 'vitest';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import {
  USHER_BIN,
  startAutoscaler,
  startNats,
  startRelay,
  startWorker,
  type Nats,
} from '../../tools/sandbox/index.ts';
import { operatorSetUp } from '../support/nats-accounts.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ scheduler: 'stand-in', lifecycle: false });
let shared: Nats;
let fleets = 0;

beforeAll(async () => {
  shared = await startNats();
  world.onStop(shared.stop);
  world.onStop((await startAutoscaler(world.client)).stop);
});

const usher = (...args: string[]) => promisify(execFile)(process.execPath, [USHER_BIN, ...args]);

async function fleet(onFinished, url = shared.urls[0]!) {
  const prefix = `fleet${++fleets}`;
  const controllerName = `example.com/${prefix}`;
  const s = await world.scene({ controllerName });
  const nats = ['--nats', url, '--nats-prefix', prefix];
  const spawn = async (id: string, args: string[] = [], kubeconfig = world.cluster.kubeconfigFor('usher')) => {
    const worker = await startWorker({
      kubeconfig,
      args: [...nats, '--controller-name', controllerName, '--worker-id', id, ...args],
    });
    onFinished(worker.kill);
    return worker;
  };
  const start = async (...given: Parameters<typeof spawn>) => {
    const worker = await spawn(...given);
    await worker.ready();
    return worker;
  };
  let submitted = 0;
  /** Enough Workloads to touch every worker's share. */
  const admits = async () => {
    for (let n = 0; n < 10; n++) await s.submit({}, `w${++submitted}`);
    await s.until(
      'admissions',
      () => world.workloads.in(s.namespace).filter((one) => isConditionTrue(one, 'Admitted')).length === submitted,
    );
    if (s.created.length !== submitted) throw new Error(`${s.created.length} requests for ${submitted} Workloads`);
  };
  const survey = async (...args: string[]) =>
    JSON.parse((await usher('shards', ...nats, '-o', 'json', ...args)).stdout);
  return { s, prefix, nats, spawn, start, admits, survey };
}

const said = (worker, message: string) =>
  worker.logs.map((line: string) => JSON.parse(line)).findLast(({ msg }) => msg === message);
const members = (worker) => said(worker, 'shards assigned')?.members;
const state = (worker) => said(worker, 'worker state')?.state;

describe('a fleet', () => {
  test('divides the actors, moves only what a new worker takes, and survives a kill, a pause and a stop', async ({
    expect,
    onTestFinished,
  }) => {
    const { start, admits, survey, nats } = await fleet(onTestFinished);
    const [a, b] = await Promise.all([start('a'), start('b')]);
    await expect
      .poll(() => [members(a), members(b)])
      .toEqual([
        ['a', 'b'],
        ['a', 'b'],
      ]);
    await admits();
    const two = await survey();
    const c = await start('c');
    await expect.poll(() => [members(a), members(b)].flat()).toHaveLength(6);
    const three = await survey();
    expect([three.unowned, three.workers.flatMap(({ shards }) => shards).length]).toEqual([[], 256]);
    for (const index of [0, 1])
      expect(two.workers[index].shards).toEqual(expect.arrayContaining(three.workers[index].shards));
    expect(Math.abs(three.workers[2].shards.length - 256 / 3)).toBeLessThan(25);
    expect(three.workers.reduce((sum, { actors }) => sum + actors, 0)).toBe(10);
    expect((await usher('shards', ...nats)).stdout).toMatch(
      /^WORKER +STATE +SHARDS +ACTORS +AGE\na +joined +\d+\/256 +\d+ /,
    );

    await a.kill();
    await admits();
    b.signal('SIGSTOP');
    await admits();
    b.signal('SIGCONT');
    await expect
      .poll(() => [members(b), members(c)])
      .toEqual([
        ['b', 'c'],
        ['b', 'c'],
      ]);
    expect((await c.stop()).code).toBe(0);
    await admits();
  });

  test('refuses a worker that disagrees, which says why, and carries on', async ({ expect, onTestFinished }) => {
    const { start, spawn, admits } = await fleet(onTestFinished);
    const first = await start('a');
    const refusals = [
      ['b', ['--shards', '64'], 'Worker "a" runs with --shards 256, and this one with 64'],
      ['c', ['--lifecycle', 'kueue'], '--lifecycle "self", and this one with "kueue"'],
      ['d', ['--controller-name', 'other'], 'and this one with "other"'],
      ['a', [], 'Another running worker has the id "a"'],
    ] as const;
    for (const [id, args, why] of refusals) {
      const worker = await spawn(id, [...args]);
      expect([(await worker.exited).code, worker.logs.join()]).toEqual([1, expect.stringContaining(why)]);
    }
    await admits();
    expect(members(first)).toEqual(['a']);
  });

  test('drops and counts malformed messages, and does not hear another prefix', async ({ expect, onTestFinished }) => {
    const [one, other] = [await fleet(onTestFinished), await fleet(onTestFinished)];
    const [worker] = await Promise.all([one.start('a'), other.start('a', ['--shards', '8'])]);
    const connection = await connect({ servers: [...shared.urls] });
    for (const junk of ['', 'null', '{"v":1,"id":"x"}', new Uint8Array([255, 0])])
      connection.publish(`${one.prefix}.heartbeat`, junk);
    await connection.drain();
    await expect.poll(async () => (await fetch(`${worker.httpUrl}/metrics`)).text()).toMatch(/malformed\w* 4\n/);
    await Promise.all([one.admits(), other.admits()]);
  });

  test('admits while NATS is down and a worker dies, and regroups on a wiped NATS', async ({
    expect,
    onTestFinished,
  }) => {
    const nats = await startNats();
    onTestFinished(nats.stop);
    const { start, admits } = await fleet(onTestFinished, nats.urls[0]);
    const [a, b] = await Promise.all([start('a'), start('b')]);
    await expect.poll(() => [members(a), members(b)].flat()).toHaveLength(4);
    await nats.stopNode(0, { wipe: true });
    await expect.poll(() => [state(a), state(b)]).toEqual(['blind', 'blind']);
    await admits();
    await a.kill();
    await admits();
    expect(members(b), 'a worker that cannot hear NATS counts nobody as dead').toEqual(['a', 'b']);

    await b.kill();
    const [c, d] = await Promise.all([start('c'), start('d')]);
    await admits();
    await nats.startNode(0);
    await expect
      .poll(() => [members(c), members(d)])
      .toEqual([
        ['c', 'd'],
        ['c', 'd'],
      ]);
    await admits();
  });

  test('takes over from a worker that is cut off from NATS, or whose watches are dead', async ({
    expect,
    onTestFinished,
  }) => {
    const [toNats, toApi] = [await startRelay(shared.urls[0]!), await startRelay(world.cluster.server)];
    onTestFinished(async () => void (await Promise.all([toNats.stop(), toApi.stop()])));
    const { start, admits } = await fleet(onTestFinished);
    const [a, b] = await Promise.all([
      start('a'),
      start('b', ['--nats', toNats.url], world.cluster.kubeconfigFor('usher', toApi.url)),
    ]);
    for (const [relay, cutState] of [
      [toNats, 'blind'],
      [toApi, 'stale'],
    ] as const) {
      await expect.poll(() => [members(a), state(b)]).toEqual([['a', 'b'], 'joined']);
      relay.cut();
      await expect.poll(() => [members(a), state(b)]).toEqual([['a'], cutState]);
      await admits();
      relay.mend();
    }
  });

  test('joins over TLS with a credentials file, and is told when either is wrong', async ({
    expect,
    onTestFinished,
  }) => {
    const file = (name: string, text: string) => (
      writeFileSync(join(world.cluster.directory, name), text),
      join(world.cluster.directory, name)
    );
    const { config, creds, strangerCreds } = operatorSetUp();
    const [cert, key] = ['crt', 'key'].map((part) => join(world.cluster.directory, `apiserver.${part}`));
    const nats = await startNats({
      args: ['--config', file('nats.conf', config), '--tls', '--tlscert', cert!, '--tlskey', key!],
    });
    onTestFinished(nats.stop);
    const { start, spawn, survey } = await fleet(onTestFinished, nats.urls[0]!.replace('nats:', 'tls:'));
    const right = ['--nats-ca', cert!, '--nats-creds', file('usher.creds', creds.replaceAll('\n', '\r\n'))];
    const worker = await start('a', right);
    await expect.poll(() => state(worker)).toBe('joined');
    expect((await survey(...right)).workers).toMatchObject([{ id: 'a' }]);
    for (const [args, why] of [
      [right.slice(2), /TLS to NATS .* failed/],
      [[...right.slice(0, 3), file('stranger.creds', strangerCreds)], /refused the credentials/],
      [[...right.slice(0, 3), cert!], /is not a NATS credentials file/],
    ] as const) {
      const refused = await spawn('b', [...args]);
      expect([(await refused.exited).code, refused.logs.join()]).toEqual([1, expect.stringMatching(why)]);
    }
  });
});
