/** Mean wait against cost, with a dot for each run and a panel for each autoscaler and market. */
import { USHER } from './contenders.ts';
import { MARKETS, SCALE } from './jobs.ts';
import { costOfAJob, meanWait, type Run } from './measures.ts';

const [LEFT, TOP, PANEL_WIDTH, PANEL_HEIGHT, GAP_X, GAP_Y] = [64, 116, 160, 190, 18, 70];
const WAITS = { least: 0.5, most: 200, ticks: [1, 10, 100] };
const COST_STEP = 100;
const RIVAL_COLOURS = ['#b3541e', '#6b7280', '#7c3aed'];

const unique = <T>(values: T[]) => [...new Set(values)];
const text = (x: number, y: number, content: string, more = '') => `<text x="${x}" y="${y}" ${more}>${content}</text>`;

function yOf(seconds: number) {
  const { least, most } = WAITS;
  return PANEL_HEIGHT * (1 - Math.log(Math.min(Math.max(seconds, least), most) / least) / Math.log(most / least));
}

export function plot(runs: readonly Run[]) {
  const rivals = unique(runs.map(({ contender }) => contender)).filter((name) => name !== USHER);
  const colourOf = (name: string) => (name === USHER ? '#0b6bcb' : RIVAL_COLOURS[rivals.indexOf(name)]);
  const dot = (x: number, y: number, name: string) =>
    `<circle cx="${x.toFixed(1)}" cy="${y.toFixed(1)}" r="4" fill="${colourOf(name)}" fill-opacity="0.75"/>`;
  const [autoscalers, markets] = [unique(runs.map((run) => run.autoscaler)), unique(runs.map((run) => run.market))];

  const panels = autoscalers.flatMap((autoscaler, row) => {
    const ofRow = runs.filter((run) => run.autoscaler === autoscaler);
    const dearest =
      2 * COST_STEP * Math.ceil(Math.max(...ofRow.map(costOfAJob).filter(Number.isFinite)) / (2 * COST_STEP));
    const xOf = (cost: number) => (PANEL_WIDTH * Math.min(cost, dearest)) / dearest;
    return markets.flatMap((market, column) => [
      `<g transform="translate(${LEFT + column * (PANEL_WIDTH + GAP_X)} ${TOP + row * (PANEL_HEIGHT + GAP_Y)})">`,
      column === 0 ? text(0, -26, autoscaler, 'font-weight="bold"') : '',
      text(0, -8, MARKETS[market]),
      `<rect width="${PANEL_WIDTH}" height="${PANEL_HEIGHT}" fill="none" stroke="#bbb"/>`,
      ...WAITS.ticks.flatMap((tick) => [
        `<path d="M0 ${yOf(tick).toFixed(1)}h${PANEL_WIDTH}" stroke="#e5e5e5"/>`,
        column === 0 ? text(-6, Math.round(yOf(tick)) + 4, `${tick} s`, 'text-anchor="end"') : '',
      ]),
      ...['start', 'middle', 'end'].map((anchor, half) =>
        text((half * PANEL_WIDTH) / 2, PANEL_HEIGHT + 16, `${(half * dearest) / 2}`, `text-anchor="${anchor}"`),
      ),
      ...ofRow
        .filter((run) => run.market === market)
        .map((run) => dot(xOf(costOfAJob(run)), yOf(meanWait(run)), run.contender)),
      '</g>',
    ]);
  });

  const title = 'Mean wait (up) against the cost for each job that ran (across)';
  const legend = [USHER, ...rivals].flatMap((name, index) => [
    dot(20 + 170 * index, 64, name),
    text(30 + 170 * index, 68, name),
  ]);
  const width = Math.max(720, LEFT + markets.length * (PANEL_WIDTH + GAP_X));
  const height = TOP + autoscalers.length * (PANEL_HEIGHT + GAP_Y) - 40;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" role="img">`,
    `<title>${title}</title><rect width="100%" height="100%" fill="#fff"/>`,
    text(16, 26, title, 'font-size="16" font-weight="bold"'),
    text(16, 46, `A dot is one seed. Cost is in node-seconds of spot, and a second stands for ${SCALE}.`),
    ...legend,
    ...panels.filter(Boolean),
    '</svg>\n',
  ].join('\n');
}
