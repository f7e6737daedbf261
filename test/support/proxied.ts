/** Workers of a test's own, under a controller name that no other test shares. */
import type { WorkerOptions } from '../../tools/sandbox/index.ts';
import { startProxy } from './proxy.ts';
import type { SceneOptions } from './scene.ts';
import type { World } from './world.ts';

let count = 0;

type OnFinished = (stop: () => Promise<void>) => void;

export async function ownScene(world: World, onFinished: OnFinished, options: SceneOptions = {}) {
  const controllerName = `example.com/own-${++count}`;
  const start = async ({ args = [], kubeconfig, ...more }: Partial<WorkerOptions> = {}) => {
    const worker = await world.startWorker(['--controller-name', controllerName, ...args], kubeconfig, more);
    onFinished(worker.kill);
    return worker;
  };
  return { s: await world.scene({ ...options, controllerName }), start };
}

/** Its worker calls the API server through a proxy. */
export async function proxiedScene(world: World, onFinished: OnFinished, options: SceneOptions = {}) {
  const proxy = await startProxy(world.cluster);
  const kubeconfig = world.cluster.kubeconfigFor('usher', proxy.url);
  onFinished(async () => proxy.stop());
  const { s, start } = await ownScene(world, onFinished, options);
  return {
    s,
    proxy,
    kubeconfig,
    start: (...args: string[]) => start({ args, kubeconfig }),
    /** A second owner of every shard, with a clear line to the API server. */
    startRival: () => start(),
    calls: (what: string) =>
      proxy.calls.filter((call) => call.what === what && (call.namespace ?? s.namespace) === s.namespace),
  };
}
