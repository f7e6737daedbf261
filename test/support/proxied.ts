/** Workers of a test's own, behind a proxy, under a controller name that no other test shares. */
import { startProxy } from './proxy.ts';
import type { SceneOptions } from './scene.ts';
import type { World } from './world.ts';

let count = 0;

export async function proxiedScene(
  world: World,
  onFinished: (stop: () => Promise<void>) => void,
  options: SceneOptions = {},
) {
  const controllerName = `example.com/proxied-${++count}`;
  const proxy = await startProxy(world.cluster);
  const kubeconfig = world.cluster.kubeconfigFor('usher', proxy.url);
  const startWorker = async (path: string, ...args: string[]) => {
    const worker = await world.startWorker(['--controller-name', controllerName, ...args], path);
    onFinished(worker.kill);
    return worker;
  };
  onFinished(async () => proxy.stop());
  const s = await world.scene({ ...options, controllerName });
  return {
    s,
    proxy,
    kubeconfig,
    start: (...args: string[]) => startWorker(kubeconfig, ...args),
    /** A second owner of every shard, with a clear line to the API server. */
    startRival: () => startWorker(world.cluster.kubeconfigFor('usher')),
    calls: (what: string) =>
      proxy.calls.filter((call) => call.what === what && (call.namespace ?? s.namespace) === s.namespace),
  };
}
