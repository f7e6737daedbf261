/** Settings, and the lines of the table. */
import { table } from '../../src/util/terminal.ts';

export interface Settings {
  readonly rounds: number;
  readonly burst: number;
  readonly limitedBurst: number;
  readonly samples: number;
  readonly idle: number;
  readonly idleSeconds: number;
  readonly waiting: number;
  readonly gangs: number;
  readonly perWorker: number;
  readonly workerQps: number;
  readonly profile?: string;
}

export interface Line {
  readonly measure: string;
  readonly usher: string;
  readonly against?: string;
  readonly result?: string;
  /** A line without one explains the line above it. */
  readonly target?: { readonly text: string; readonly met: boolean };
}

export interface Report {
  readonly lines: Line[];
  readonly raw: unknown;
}

export function median(values: readonly number[]) {
  return quantile(values, 0.5);
}

export function quantile(values: readonly number[], part: number) {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * part;
  const [below, above] = [sorted[Math.floor(at)]!, sorted[Math.ceil(at)]!];
  return below + (above - below) * (at % 1);
}

export function sum(values: readonly number[]) {
  return values.reduce((total, value) => total + value, 0);
}

/** The median, with the range, or with the quartiles when there are many values. */
export function spread(values: readonly number[], unit = '', digits = 1) {
  const edge = values.length < 20 ? 0 : 0.25;
  const [middle, low, high] = [0.5, edge, 1 - edge].map((part) => quantile(values, part).toFixed(digits));
  return low === high ? middle + unit : `${middle}${unit} (${low}–${high})`;
}

export const atLeast = (value: number, least: number, unit = '×') => ({
  text: `≥ ${least}${unit}`,
  met: value >= least,
});
export const atMost = (value: number, most: number, unit = '×') => ({ text: `≤ ${most}${unit}`, met: value <= most });

export const ratioOf = (ours: readonly number[], theirs: readonly number[]) => median(ours) / median(theirs);
export const times = (ratio: number) => `${ratio.toFixed(2)}×`;
export const grouped = (count: number) => count.toLocaleString('en-US');

export function progress(text: string) {
  console.error(`[${process.uptime().toFixed(0).padStart(4)} s] ${text}`);
}

/** Runs A B, B A, A B…, so that a drift of the machine favours neither. */
export async function alternate<A, B>(rounds: number, first: () => Promise<A>, second: () => Promise<B>) {
  const results: [A[], B[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    const turns = [async () => results[0].push(await first()), async () => results[1].push(await second())];
    for (const turn of round % 2 ? turns.reverse() : turns) await turn();
  }
  return results;
}

/** Markdown, aligned so that it reads in a terminal too. */
export function render(lines: readonly Line[]) {
  const header = ['Measure', 'usher', 'Against', 'Result', 'Target', 'Met'];
  const rows = lines.map(({ measure, usher, against = '', result = '', target }) => [
    measure,
    usher,
    against,
    result,
    target?.text ?? '',
    target ? (target.met ? 'yes' : 'NO') : '',
  ]);
  return table([header, header.map(() => '---'), ...rows].map((row) => [...row, ''].map((cell) => `| ${cell}`)));
}
