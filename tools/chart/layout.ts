/** Lays one region out with ELK. It runs at build time only, since elkjs is a devDependency. */
import { createRequire } from 'node:module';
import type { ELK, ElkNode } from 'elkjs';
import type { Arrow, Box, Graph } from './graph.ts';

const CHARACTER_WIDTH = 5.9;
const SPACING = {
  'elk.spacing.nodeNode': '16',
  'elk.spacing.edgeNode': '12',
  'elk.spacing.edgeEdge': '8',
  'elk.layered.spacing.nodeNodeBetweenLayers': '18',
  'elk.layered.spacing.edgeNodeBetweenLayers': '9',
  'elk.layered.spacing.edgeEdgeBetweenLayers': '7',
  'elk.layered.nodePlacement.strategy': 'NETWORK_SIMPLEX',
};

const leavesOf = (box: Box): Box[] => (box.children.length > 0 ? box.children.flatMap(leavesOf) : [box]);

/** Every position is relative to the node that it returns. */
export function layOut(graph: Graph, region: Box, { labels = true } = {}): Promise<ElkNode> {
  const leaves = leavesOf(region);
  const all = graph.arrows.filter(({ to }) => to.startsWith(`${region.id}.`));
  // An event that a parent takes can come in any of its states, so it is written in its target and has no arrow.
  const isInherited = ({ from, to }: Arrow): boolean => to.startsWith(`${from}.`);
  // These are rare, and all lead to the start, so they would only bury the others.
  const isJump = ({ label }: Arrow): boolean => label.startsWith('viewJumped');
  const drawn = all.filter((arrow) => !isInherited(arrow) && !isJump(arrow));
  const arrows = drawn.flatMap((arrow) => {
    const alike = drawn.filter(({ from, to }) => from === arrow.from && to === arrow.to);
    const events = alike.map(({ label }) => label.replace(/ \[.*/, ''));
    return alike[0] === arrow ? { ...arrow, label: events.join('\n') } : [];
  });
  const notesIn = (id: string): string[] =>
    all.flatMap((arrow) => {
      const event = arrow.label.replace(/ \[.*/, '');
      return arrow.to === id && isInherited(arrow) ? `${arrow.from === region.id ? '⇒' : '→'} ${event}` : [];
    });
  // The states are declared in the order of a Workload's life. An arrow that goes back in it is laid out reversed,
  // so that the chart reads downward.
  const rankOf = (state: string): number => leaves.findIndex(({ id }) => `${id}.`.startsWith(`${state}.`));
  const goesBack = ({ from, to }: Arrow): boolean => rankOf(to) < rankOf(from);

  const nodeOf = (box: Box): ElkNode => {
    if (box.children.length > 0) {
      const layoutOptions = { ...SPACING, 'elk.padding': '[top=24,left=12,bottom=10,right=12]' };
      return { id: box.id, labels: [{ text: box.name }], children: box.children.map(nodeOf), layoutOptions };
    }
    const lines = [box.name, ...(labels ? notesIn(box.id) : [])];
    const width = Math.ceil(
      20 + CHARACTER_WIDTH * Math.max(box.name.length * 1.3, ...lines.map(({ length }) => length)),
    );
    return { id: box.id, labels: lines.map((text) => ({ text })), width, height: 12 + 13 * lines.length };
  };
  const Elk = createRequire(import.meta.url)('elkjs') as new () => ELK;
  return new Elk().layout({
    ...nodeOf(region),
    layoutOptions: {
      ...SPACING,
      'elk.algorithm': 'layered',
      'elk.direction': 'DOWN',
      'elk.hierarchyHandling': 'INCLUDE_CHILDREN',
      'elk.padding': '[top=30,left=14,bottom=14,right=14]',
      'elk.json.shapeCoords': 'ROOT',
      'elk.json.edgeCoords': 'ROOT',
    },
    edges: arrows.map((arrow) => {
      const [source, target] = goesBack(arrow) ? [arrow.to, arrow.from] : [arrow.from, arrow.to];
      const lines = arrow.label.split('\n');
      const width = CHARACTER_WIDTH * Math.max(...lines.map(({ length }) => length));
      const label = { text: arrow.label, width, height: 12 * lines.length };
      return { id: `${arrow.from} ${arrow.to}`, sources: [source], targets: [target], labels: labels ? [label] : [] };
    }),
  });
}
