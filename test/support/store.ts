/** A store filled by hand, for more Workloads, or older ones, than an API server can be given in a test. */
import { DEFAULT_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import { Store } from '../../src/store/store.ts';
import { build, reserving, type Move } from '../../tools/sandbox/index.ts';

let version = 0;

export function emptyStore() {
  const store = new Store({ controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' });
  store.setCatalogObject('configs', 'gpus', build.config('gpus') as never);
  store.setCatalogObject('checks', 'gpus', build.check('gpus') as never);
  return store;
}

/** A Workload that holds quota and lists the check `gpus`, after any further moves. */
export function putWorkload(store: Store, key: string, createdAt: number, ...moves: Move[]) {
  const [namespace, name] = key.split('/');
  const { metadata, spec } = build.workload(name!, { namespace });
  const creationTimestamp = new Date(createdAt).toISOString();
  const workload = {
    metadata: { ...metadata, uid: key, resourceVersion: `${++version}`, creationTimestamp },
    spec,
    status: {},
  };
  for (const move of [reserving({ checks: ['gpus'] }), ...moves]) move(workload.status, workload as never);
  store.setWorkload(key, workload as never);
}
