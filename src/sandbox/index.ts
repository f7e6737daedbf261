/** A local cluster, and stand-ins for the parties around usher. Shared by the demo, chaos and the tests. */
export { answer, startAutoscaler, type Answer, type Script } from './autoscaler.ts';
export * as build from './builders.ts';
export { createAll } from './builders.ts';
export { scratchDirectory, startChild, type Child } from './child.ts';
export { PLAN_CRD_DIRECTORY, installCrds, startCluster, type Cluster, type ClusterOptions } from './cluster.ts';
export { COMPACT_CRDS, readCrds } from './crds.ts';
export { startJobOwner } from './job-owner.ts';
export * from './moves.ts';
export { startNats, type Nats } from './nats.ts';
export { PACKAGE_ROOT, USHER_BIN } from './paths.ts';
export { freePort } from './ports.ts';
export { startRelay, type Relay } from './relay.ts';
export { startScheduler } from './scheduler.ts';
export type { StandIn } from './stand-in.ts';
export { toolPath } from './tools.ts';
export { waitFor } from './wait.ts';
export { startWorker, type WorkerProcess } from './worker.ts';
