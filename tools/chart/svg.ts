/** Draws laid-out regions side by side. Colours are attributes, which the console's style sheet overrides. */
import type { ElkExtendedEdge, ElkNode, ElkPoint } from 'elkjs';

const GAP = 16;
const round = (value = 0): number => Math.round(value * 10) / 10;
/** Without its region, a path is the `state` of `usher explain`. */
const stateOf = (id = ''): string => id.slice(id.indexOf('.') + 1);

function frame({ x, y, width, height }: ElkNode, paint: string): string {
  return `<rect x="${round(x)}" y="${round(y)}" width="${round(width)}" height="${round(height)}" ${paint}/>`;
}

function pointsOf({ sections = [] }: ElkExtendedEdge): ElkPoint[] {
  return sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [startPoint, ...bendPoints, endPoint]);
}

/** The leftmost place along a group's top where no arrow crosses its name. */
function clearPlace({ x = 0, y = 0, width = 0, labels = [] }: ElkNode, edges: readonly ElkExtendedEdge[]): number {
  const length = 6.2 * (labels[0]?.text?.length ?? 0);
  const middle = y + 12;
  const crossings = edges.flatMap((edge) =>
    pointsOf(edge).filter((point, index, all) => (point.y - middle) * ((all[index + 1] ?? point).y - middle) < 0),
  );
  const places = [x + 10, ...crossings.map((point) => point.x + 7)].sort((a, b) => a - b);
  const isClear = (left: number): boolean =>
    left > x &&
    left + length < x + width &&
    !crossings.some((point) => point.x > left - 5 && point.x < left + length + 4);
  return places.find(isClear) ?? x + 10;
}

function drawNode(node: ElkNode, edges: readonly ElkExtendedEdge[], depth: number): string[] {
  const { x = 0, y = 0, width = 0, labels = [], children = [] } = node;
  if (children.length > 0) {
    return [
      `<g class="${depth === 0 ? 'region' : 'group'}" data-state="${stateOf(node.id)}">`,
      frame(node, `rx="10" fill="${depth === 0 ? '#fff' : '#f3f5f8'}" stroke="#d8dde5"`),
      `<text x="${round(clearPlace(node, edges))}" y="${round(y + 16)}" font-size="11" font-weight="600" fill="#5b6675">${labels[0]?.text}</text>`,
      '</g>',
      ...children.flatMap((child) => drawNode(child, edges, depth + 1)),
    ];
  }
  const lines = labels.map(({ text }, line) => {
    const font =
      line === 0 ? 'font-size="13" font-weight="600" fill="#1b2330"' : 'class="guard" font-size="10.5" fill="#5b6675"';
    return `<text x="${round(x + width / 2)}" y="${round(y + 17 + 13 * line)}" text-anchor="middle" ${font}>${text}</text>`;
  });
  return [
    `<g class="state" data-state="${stateOf(node.id)}">`,
    frame(node, 'rx="7" fill="#fff" stroke="#aab3c0"'),
    ...lines,
    '</g>',
  ];
}

function drawEdge(edge: ElkExtendedEdge): string {
  const [from, to] = edge.id.split(' ');
  const points = pointsOf(edge);
  if (edge.sources[0] !== from) points.reverse();
  const path = points.map(({ x, y }) => `${round(x)} ${round(y)}`).join('L');
  const labels = (edge.labels ?? []).flatMap(({ text = '', x = 0, y = 0 }) =>
    text
      .split('\n')
      .map(
        (line, index) =>
          `<text class="guard" x="${round(x)}" y="${round(y + 9 + 12 * index)}" font-size="10.5" fill="#1d5fb8">${line}</text>`,
      ),
  );
  return (
    labels.join('') +
    `<path class="arrow" data-from="${stateOf(from)}" data-to="${stateOf(to)}" d="M${path}" fill="none" stroke="#8d97a6" stroke-linejoin="round" marker-end="url(#head)"/>`
  );
}

export function toSvg(layouts: readonly ElkNode[]): string {
  let left = 1;
  const body = layouts.flatMap((root) => {
    const group = [
      `<g transform="translate(${round(left)} 1)">`,
      ...drawNode(root, root.edges ?? [], 0),
      ...(root.edges ?? []).map(drawEdge),
      '</g>',
    ];
    left += (root.width ?? 0) + GAP;
    return group;
  });
  const [width, height] = [left - GAP + 1, Math.max(...layouts.map((root) => root.height ?? 0)) + 2].map(Math.ceil);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" aria-label="The state chart of a Workload" font-family="Inter, system-ui, sans-serif">`,
    '<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z" fill="#8d97a6"/></marker>',
    ...body,
    '</svg>\n',
  ].join('\n');
}
