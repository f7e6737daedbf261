/** The six measures. On each, usher stands against whichever set-up of Kueue did best on that measure. */
import { atMost, median, quantile, spread, times, type Line } from '../report.ts';
import { USHER, type Autoscaler } from './contenders.ts';
import { MARKETS, type Market } from './jobs.ts';
import type { Observed } from './observer.ts';

export interface Run extends Observed {
  readonly autoscaler: Autoscaler;
  readonly market: Market;
  readonly contender: string;
  /** The share of the machine's processors that was in use while the jobs came. */
  readonly busy: number;
}

/** No job's pods are bound in one instant. This is as long as the hand-over may take. */
export const HAND_OVER_S = 2;

export const waitsOf = ({ jobs }: Run) => jobs.map(({ wait }) => wait);
const medianWait = (run: Run) => median(waitsOf(run));
const longWait = (run: Run) => quantile(waitsOf(run), 0.95);
const unstarted = ({ jobs }: Run) => jobs.filter(({ started }) => !started).length;
const partStarts = ({ jobs }: Run) => jobs.filter(({ partlyPlaced }) => partlyPlaced > HAND_OVER_S).length;
const idleness = ({ readyNodeSeconds: ready, usedNodeSeconds: used }: Run) => (used > 0 ? ready / used - 1 : Infinity);
const idleText = (value: number) => (Number.isFinite(value) ? value.toFixed(2) : 'no job ran');
const seconds = (value: number) => `${value.toFixed(1)} s`;

function summaryOf(run: Run) {
  const onSpot = run.jobs.filter(({ pool }) => pool === 'spot').length;
  const waits = `waits ${seconds(medianWait(run))} and ${seconds(longWait(run))}`;
  const counts = `${unstarted(run)} never started, ${partStarts(run)} in part, ${onSpot} on spot`;
  return `${waits}; idle ${idleText(idleness(run))}; ${counts}`;
}

function linesOf(ours: Run, runs: readonly Run[]): Line[] {
  const { autoscaler, market } = ours;
  const rivals = runs.filter((run) => run !== ours && run.autoscaler === autoscaler && run.market === market);
  const plenty = runs.find(
    (run) => run.autoscaler === autoscaler && run.market === 'plenty' && run.contender === ours.contender,
  );
  const where = `${autoscaler}, ${MARKETS[market]}`;
  const compare = (what: string, measure: (run: Run) => number, format: (value: number) => string) => {
    const best = rivals.toSorted((a, b) => measure(a) - measure(b))[0]!;
    const line = {
      measure: `${what} (${where})`,
      usher: format(measure(ours)),
      against: `${format(measure(best))} ${best.contender}`,
    };
    return { line, ratio: measure(ours) / measure(best), more: measure(ours) - measure(best) };
  };
  const middle = compare('Submit to running, median', medianWait, seconds);
  const long = compare('Submit to running, 95th percentile', longWait, seconds);
  const parts = compare('Jobs started in part', partStarts, String);
  const idle = compare('Idle node-seconds for each one used', idleness, idleText);
  const handOvers = ours.jobs.flatMap(({ handOver }) => handOver ?? []);
  const slowest = quantile(handOvers, 0.95);

  const lines: Line[] = [];
  if (market === 'plenty')
    lines.push({ ...middle.line, result: `${seconds(middle.more)} more`, target: atMost(middle.more, 1, ' s') });
  else {
    for (const { line, ratio } of [middle, long])
      lines.push({ ...line, result: times(ratio), target: { text: '≤ 0.33×', met: ratio <= 1 / 3 } });
    if (plenty) {
      const ratio = medianWait(ours) / medianWait(plenty);
      const against = `${seconds(medianWait(plenty))} usher with plenty`;
      lines.push({ ...middle.line, against, result: times(ratio), target: atMost(ratio, 1.5) });
    }
  }
  return [
    ...lines,
    { ...parts.line, target: { text: 'none', met: partStarts(ours) === 0 } },
    { ...idle.line, result: times(idle.ratio), target: atMost(idle.ratio, 1) },
    {
      measure: `Last placeholder bound to last pod bound (${where})`,
      usher: spread(handOvers, ' s'),
      result: `${seconds(slowest)} at the 95th percentile`,
      target: atMost(slowest, HAND_OVER_S, ' s'),
    },
    ...[ours, ...rivals].map((run) => ({ measure: `  ${run.contender}`, usher: '', result: summaryOf(run) })),
  ];
}

export function measure(runs: readonly Run[]): Line[] {
  return runs.filter(({ contender }) => contender === USHER.name).flatMap((ours) => linesOf(ours, runs));
}
