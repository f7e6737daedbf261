/** The measures. On each, and for each seed, usher stands against whichever set-up of Kueue did best. */
import { atMost, median, quantile, spread, sum, type Line } from '../report.ts';
import type { Phases } from './breakdown.ts';
import { EXPERIMENTS, USHER, type Autoscaler } from './contenders.ts';
import { MARKETS, PRICES, type Market } from './jobs.ts';
import type { NodeLife, Observed } from './observer.ts';

export interface Run extends Observed {
  readonly autoscaler: Autoscaler;
  readonly market: Market;
  readonly contender: string;
  readonly seed: number;
  /** The share of the machine's processors that was in use while the jobs came. */
  readonly busy: number;
}

/** No job's pods are bound in one instant. This is as long as the hand-over may take. */
export const HAND_OVER_S = 2;

const mean = (values: readonly number[]) => sum(values) / values.length;
const waitsOf = ({ jobs }: Run) => jobs.map(({ wait }) => wait);
const count = ({ jobs }: Run, counts: (job: Run['jobs'][number]) => boolean) => jobs.filter(counts).length;
const partStarts = (run: Run) => count(run, ({ partlyPlaced }) => partlyPlaced > HAND_OVER_S);
const medianWait = (run: Run) => median(waitsOf(run));
export const meanWait = (run: Run) => mean(waitsOf(run));
export const costOfAJob = (run: Run) =>
  sum(run.nodes.map(({ pool, from, until }) => PRICES[pool] * (until - from))) / count(run, ({ started }) => started);

const usedSeconds = ({ jobs }: Run) => sum(jobs.map(({ nodes, worked }) => nodes * worked));

interface Measure {
  readonly name: string;
  readonly of: (run: Run) => number;
  readonly unit?: string;
  readonly digits?: number;
  /** The most that usher's may be, as a ratio to Kueue's. */
  readonly targets: Partial<Record<Market, number>>;
}

const WAIT_TARGETS = { short: 0.1, dead: 0.25, zone: 0.25 };
const MEASURES: Measure[] = [
  { name: 'Mean wait', of: meanWait, unit: ' s', targets: WAIT_TARGETS },
  { name: '95th percentile wait', of: (run) => quantile(waitsOf(run), 0.95), unit: ' s', targets: WAIT_TARGETS },
  {
    name: 'Idle node-seconds for each one used',
    of: (run) => sum(run.nodes.map(({ from, until }) => until - from)) / usedSeconds(run) - 1,
    digits: 2,
    targets: { plenty: 1.05, short: 1, dead: 1, taken: 1, zone: 1 },
  },
  { name: 'Cost for each job that ran', of: costOfAJob, digits: 0, targets: { plenty: 1.05 } },
];
const RECOVERY: Measure = {
  name: 'Mean time until whole again',
  of: ({ jobs }) => mean(jobs.flatMap(({ recoveries }) => recoveries)),
  unit: ' s',
  targets: { taken: 0.5 },
};

/** `runs` are one contender's, for each seed. */
function summaryOf(runs: readonly Run[]) {
  const total = (of: (run: Run) => number) => sum(runs.map(of));
  const figures = [{ of: medianWait, unit: ' s' }, ...MEASURES].map(({ of, unit, digits }: Partial<Measure>) =>
    spread(runs.map(of!), unit, digits),
  );
  const unstarted = total((run) => count(run, ({ started }) => !started));
  const onSpot = total((run) => count(run, ({ pool }) => pool === 'spot'));
  const [middle, average, long, idle, cost] = figures;
  const counts = `${unstarted} never started, ${total(partStarts)} in part, ${onSpot} on spot`;
  const recovery = runs[0]!.market === 'taken' ? `; whole again in ${spread(runs.map(RECOVERY.of), ' s')}` : '';
  return `median ${middle}, mean ${average}, 95th ${long}; idle ${idle}; cost ${cost}${recovery}; ${counts}`;
}

function phasesText(phases: readonly Phases[]) {
  const of = (phase: keyof Phases) => mean(phases.map((each) => each[phase])).toFixed(1);
  return `${of('beforeOrder')} s before the order, ${of('failedOrders')} in failed orders, ${of('lastOrder')} in the last, ${of('afterPlacing')} after placing`;
}

/** Means over all of one contender's runs. Only usher's waits have phases. */
function breakdownOf(runs: readonly Run[]) {
  const [jobs, nodes] = [runs.flatMap((run) => run.jobs), runs.flatMap((run) => run.nodes)];
  const share = (of: (node: NodeLife) => number) => sum(nodes.map(of)) / sum(runs.map(usedSeconds));
  const held = share(({ occupied }) => occupied) - 1;
  const between = share(({ from, until, occupied, emptyAtEnd }) => until - from - occupied - emptyAtEnd);
  const atEnd = share(({ emptyAtEnd }) => emptyAtEnd);
  const bought = (nodes.length / runs.length).toFixed(0);
  const idle = `${bought} nodes, idle ${held.toFixed(2)} held, ${between.toFixed(2)} between jobs, ${atEnd.toFixed(2)} until removed`;
  if (!runs[0]!.contender.startsWith(USHER)) return idle;
  const recoveries = jobs.flatMap(({ recoveryPhases }) => recoveryPhases);
  const recovery = recoveries.length > 0 ? `; a recovery is ${phasesText(recoveries)}` : '';
  return `${idle}; a wait is ${phasesText(jobs.flatMap(({ phases }) => phases ?? []))}${recovery}`;
}

/** `runs` are those of one autoscaler in one market. */
function linesOf(runs: readonly Run[]): Line[] {
  const { autoscaler, market } = runs[0]!;
  const where = `${autoscaler}, ${MARKETS[market]}`;
  const ours = runs.filter(({ contender }) => contender === USHER);
  const rivals = runs.filter(({ contender }) => contender !== USHER && !(contender in EXPERIMENTS));
  const summaries = [...new Set(runs.map(({ contender }) => contender))].flatMap((name) => {
    const own = runs.filter(({ contender }) => contender === name);
    return [
      { measure: `  ${name} (${where})`, usher: '', result: summaryOf(own) },
      { measure: '  … of which', usher: '', result: breakdownOf(own) },
    ];
  });
  if (ours.length === 0 || rivals.length === 0) return summaries;

  const compare = ({ name, of, unit, digits }: Omit<Measure, 'targets'>) => {
    const own = ours.map(of);
    const best = ours.map(({ seed }) => Math.min(...rivals.filter((run) => run.seed === seed).map(of)));
    const line = {
      measure: `${name} (${where})`,
      usher: spread(own, unit, digits),
      against: spread(best, unit, digits),
    };
    return { line, ratios: own.map((value, at) => value / best[at]!), more: own.map((value, at) => value - best[at]!) };
  };
  const ratioLine = (measure: Measure): Line => {
    const [{ line, ratios }, most] = [compare(measure), measure.targets[market]];
    return {
      ...line,
      result: spread(ratios, '×', 2),
      target: most === undefined ? undefined : atMost(median(ratios), most),
    };
  };
  const middle = compare({ name: 'Median wait', of: medianWait, unit: ' s' });
  const handOvers = ours.flatMap(({ jobs }) => jobs.flatMap(({ handOver }) => handOver ?? []));
  const slowest = quantile(handOvers, 0.95);
  return [
    {
      ...middle.line,
      result: spread(middle.more, ' s more'),
      target: market === 'plenty' ? atMost(median(middle.more), 1, ' s') : undefined,
    },
    ...[...MEASURES, ...(market === 'taken' ? [RECOVERY] : [])].map(ratioLine),
    {
      ...compare({ name: 'Jobs started in part', of: partStarts, digits: 0 }).line,
      target: { text: 'none', met: sum(ours.map(partStarts)) === 0 },
    },
    {
      measure: `Last placeholder bound to last pod bound (${where})`,
      usher: spread(handOvers, ' s'),
      result: `${slowest.toFixed(1)} s at the 95th percentile`,
      target: atMost(slowest, HAND_OVER_S, ' s'),
    },
    ...summaries,
  ];
}

export function measure(runs: readonly Run[]): Line[] {
  const placeOf = ({ autoscaler, market }: Run) => `${autoscaler} ${market}`;
  const lines = [...new Set(runs.map(placeOf))].flatMap((place) =>
    linesOf(runs.filter((run) => placeOf(run) === place)),
  );
  const busy = runs.map(({ busy }) => 100 * busy);
  return runs.length > 0 ? [...lines, { measure: 'Processors busy while jobs came', usher: spread(busy, '%', 0) }] : [];
}
