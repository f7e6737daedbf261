/** A job's pod can show on a node before the placeholder that it preempted there is seen to go. */
import { expect, test } from 'vitest';
import { holdingsOf, surplusOf } from '../../src/providers/placeholders/holdings.ts';

const shape = { takes: { 'nvidia.com/gpu': 8 } };
const placeholder = (slot: string, node: string) => ({ name: `job-0123456789ab-${slot}`, node, shape });
/** The driver's is on n0, and the workers' are on the others. */
const ALL = [placeholder('0-0', 'n0'), placeholder('1-0', 'n1'), placeholder('1-1', 'n2'), placeholder('1-2', 'n3')];

test.for<[string, string[], object, string[]]>([
  ['the driver has a worker’s node', [], { lacking: 3 }, ['n1']],
  ['that placeholder has gone too', ['n1'], { lacking: 3 }, []],
  ['a worker is nominated', ['n1'], { lacking: 3, nominated: 1 }, []],
  ['a worker has its node', ['n1'], { lacking: 2, nodes: ['n2'] }, ['n2']],
  ['a worker has the driver’s node', ['n1'], { lacking: 2, nodes: ['n0'] }, ['n0']],
])('no node that a later pod needs is given up when %s', ([, gone, workers, released]) => {
  const podSets = [
    { parts: [0], lacking: 0, nominated: 0, nodes: ['n1'] },
    { parts: [1], nominated: 0, nodes: [], ...workers },
  ];
  const bound = ALL.filter(({ node }) => !gone.includes(node));
  const [gang, nodes] = [{ shapes: [shape, shape] }, { allows: () => true }];
  const holdings = holdingsOf(gang as never, podSets as never, bound as never, nodes as never);
  expect(holdings.flatMap((holding) => surplusOf(holding)).map(({ node }) => node)).toEqual(released);
});
