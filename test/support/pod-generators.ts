/** Generated pods, and the objects from which the API server fills in their defaults. Nearly all are valid. */
import type { V1Container, V1PodSpec, V1Toleration } from '@kubernetes/client-node';
import fc from 'fast-check';

const GPU = 'nvidia.com/gpu';
const ZONE = 'topology.kubernetes.io/zone';
export const JOB_LABELS = { app: 'train', 'batch.kubernetes.io/job-name': 'train' };

const oneOf = fc.constantFrom;
const some = <T extends object>(fields: { [K in keyof T]: fc.Arbitrary<T[K]> }) =>
  fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const rarely = <T>(arbitrary: fc.Arbitrary<T>) =>
  fc.oneof({ weight: 7, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });

const small = { cpu: oneOf('0', '100u', '100m', '0.2', '1000m'), memory: oneOf('1500m', '64Mi', '1e8', '0.5Gi') };
const large = { cpu: oneOf('1', '2500m', '4'), memory: oneOf('1Gi', '2G'), 'ephemeral-storage': oneOf('10Gi') };

const resources = fc
  .tuple(some({ requests: some(small), limits: some({ ...large, [GPU]: oneOf('0', '1', '8') }) }), rarely(oneOf('4Mi')))
  .map(([given, pages]) =>
    pages ? { ...given, limits: { memory: '1Gi', ...given.limits, 'hugepages-2Mi': pages } } : given,
  );

const containers = (prefix: string, minLength: number, restartPolicy: fc.Arbitrary<string | undefined>) =>
  fc
    .array(fc.tuple(some({ resources, restartPolicy }), rarely(fc.boolean())), { minLength, maxLength: 3 })
    .map((list) =>
      list.map(([fields, onHost], index): V1Container => {
        const port = 8000 + minLength * 100 + index;
        const ports = onHost === undefined ? [] : [{ containerPort: port, hostPort: onHost ? port : undefined }];
        const env = [{ name: 'TOKEN', value: 'private' }];
        return { name: `${prefix}${index}`, image: 'private', command: ['private'], env, ports, ...fields };
      }),
    );

const tolerations = fc.subarray<V1Toleration>([
  { key: 'gpu', operator: 'Exists' },
  { key: 'gpu', value: 'a100', effect: 'NoSchedule' },
  { key: 'gpu', operator: 'Equal', value: 'h100' },
  { key: 'spot', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 30 },
  { operator: 'Exists', effect: 'NoSchedule' },
]);

const nodeTerms = fc.subarray(
  [
    { matchExpressions: [{ key: ZONE, operator: 'In', values: ['b', 'a'] }] },
    { matchExpressions: [{ key: ZONE, operator: 'NotIn', values: ['a'] }] },
    { matchExpressions: [{ key: 'pool', operator: 'DoesNotExist' }] },
    { matchExpressions: [{ key: 'cores', operator: 'Gt', values: ['8'] }] },
    { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['one'] }] },
  ],
  { minLength: 1, maxLength: 2 },
);

const ownPods = fc.record({
  topologyKey: oneOf(ZONE, 'kubernetes.io/hostname'),
  labelSelector: oneOf({}, { matchLabels: { app: 'train' } }),
  matchLabelKeys: oneOf(undefined, ['batch.kubernetes.io/job-name'], ['absent']),
});

export const RUNTIME_NAMES = ['kata', 'gvisor', 'crun'];
export const PRIORITY_NAMES = ['low', 'usual', 'high'];

const details = some({
  initContainers: containers('init', 0, oneOf(undefined, 'Always')),
  resources: some({
    requests: some({ cpu: oneOf('30'), memory: oneOf('20Gi') }),
    limits: some({ cpu: oneOf('32'), memory: oneOf('32Gi') }),
  }),
  runtimeClassName: oneOf(...RUNTIME_NAMES),
  priorityClassName: oneOf(...PRIORITY_NAMES),
  nodeSelector: some({ pool: oneOf('a', 'b'), runtime: rarely(oneOf('kata')) }),
  tolerations,
  affinity: some({
    nodeAffinity: nodeTerms.map((nodeSelectorTerms) => ({
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
    })),
    podAntiAffinity: ownPods.map((term) => ({ requiredDuringSchedulingIgnoredDuringExecution: [term] })),
  }),
  topologySpreadConstraints: fc
    .tuple(ownPods, oneOf('DoNotSchedule', 'ScheduleAnyway'))
    .map(([term, whenUnsatisfiable]) => [{ ...term, whenUnsatisfiable, maxSkew: 1 }]),
  hostNetwork: fc.boolean(),
  volumes: fc.subarray([
    { name: 'scratch', emptyDir: {} },
    { name: 'keys', secret: { secretName: 'private' } },
    { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
  ]),
});

const ephemeral = {
  name: 'cache',
  ephemeral: {
    volumeClaimTemplate: { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } } },
  },
};

/** It goes through JSON, as everything that usher reads has. */
export const pods = fc
  .tuple(containers('main', 1, oneOf(undefined)), details, rarely(oneOf(ephemeral)))
  .map(([main, rest, volume]): V1PodSpec => {
    const volumes = [...(rest.volumes ?? []), ...(volume ? [volume] : [])];
    return JSON.parse(JSON.stringify({ restartPolicy: 'Never', containers: main, ...rest, volumes }));
  });

/** The limits of one LimitRange. The server derives a default request from each of these fields. */
export const limitRangeItems = fc.oneof(
  some({ defaultRequest: some(small), default: some({ ...large, 'example.com/fuse': oneOf('1') }) }),
  some({ max: some({ cpu: oneOf('5'), memory: oneOf('3Gi') }) }),
  some({ min: some({ 'ephemeral-storage': oneOf('1Gi') }) }),
);

export const runtimeClasses = (name: string) =>
  fc.record({
    overhead: some({ podFixed: some({ cpu: oneOf('250m'), memory: oneOf('120Mi') }) }),
    scheduling: fc.record({ nodeSelector: some({ runtime: oneOf(name) }), tolerations }),
  });

export const priorityClasses = fc.record({
  value: fc.integer({ min: -20, max: 1000 }),
  preemptionPolicy: oneOf(undefined, 'Never'),
});

export const nodes = fc.record({
  name: oneOf('one', 'two'),
  labels: some({ pool: oneOf('a', 'b'), [ZONE]: oneOf('a', 'b', 'c'), cores: oneOf('4', '16') }),
  taints: fc.subarray(
    [
      { key: 'gpu', value: 'a100', effect: 'NoSchedule' },
      { key: 'gpu', value: 'h100', effect: 'NoExecute' },
      { key: 'spot', effect: 'NoExecute' },
      { key: 'busy', effect: 'PreferNoSchedule' },
    ],
    { maxLength: 2 },
  ),
});
