/** Every job's wait as a dot, in one row for each run. */
import { median } from '../report.ts';
import { USHER } from './contenders.ts';
import { MARKETS, SCALE } from './jobs.ts';
import { waitsOf, type Run } from './measures.ts';

const [WIDTH, LEFT, RIGHT, TOP, ROW, HEADING] = [860, 230, 30, 70, 24, 30];
const TICKS = [1, 3, 10, 30, 100, 300];
const [LEAST, MOST] = [0.3, 300];

function xOf(seconds: number) {
  const part = Math.log(Math.min(Math.max(seconds, LEAST), MOST) / LEAST) / Math.log(MOST / LEAST);
  return (LEFT + part * (WIDTH - LEFT - RIGHT)).toFixed(1);
}

function rowOf(run: Run, y: number) {
  const colour = run.contender === USHER.name ? '#0b6bcb' : '#b3541e';
  const dots = run.jobs.map(({ wait, started }, index) => {
    const paint = started ? `fill="${colour}" fill-opacity="0.55"` : `fill="none" stroke="${colour}"`;
    // Spread a little, so that equal waits do not hide each other.
    return `<circle cx="${xOf(wait)}" cy="${y + 3 * ((index % 5) - 2)}" r="2.8" ${paint}/>`;
  });
  const middle = `<path d="M${xOf(median(waitsOf(run)))} ${y - 10}v20" stroke="#111" stroke-width="2"/>`;
  return [`<text x="32" y="${y + 4}">${run.contender}</text>`, ...dots, middle];
}

export function plot(runs: readonly Run[]) {
  const marks: string[] = [];
  let [y, heading] = [TOP, ''];
  for (const run of runs) {
    const title = `${run.autoscaler}, ${MARKETS[run.market]}`;
    if (title !== heading) marks.push(`<text x="16" y="${(y += HEADING)}" font-weight="bold">${title}</text>`);
    heading = title;
    marks.push(...rowOf(run, (y += ROW)));
  }
  const grid = TICKS.flatMap((tick) => [
    `<path d="M${xOf(tick)} ${TOP + 12}V${y + 14}" stroke="#ddd"/>`,
    ...[TOP + 6, y + 30].map((at) => `<text x="${xOf(tick)}" y="${at}" text-anchor="middle">${tick} s</text>`),
  ]);
  const title = 'Time from submitting a job until all its pods run';
  const key = `A dot is a job, a ring is one that had not started by the end, and the bar is the median. A second stands for ${SCALE}.`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 44}" font-family="sans-serif" font-size="13" role="img">`,
    `<title>${title}</title><rect width="100%" height="100%" fill="#fff"/>`,
    `<text x="16" y="26" font-size="16" font-weight="bold">${title}</text><text x="16" y="46">${key}</text>`,
    ...grid,
    ...marks,
    '</svg>\n',
  ].join('\n');
}
