/** Unlike Jobs on too few nodes, with real Kueue, kube-scheduler and Job controller: whether all finish, whole, and when. */
import { Option } from 'commander';
import { positiveNumber, wholeNumber } from '../../../src/cli/options.ts';
import { scoped } from '../../../tools/sandbox/index.ts';
import { atMost, median, progress, spread, times, type Line, type Report } from '../report.ts';
import { HAND_OVER_S } from '../trace/measures.ts';
import { idealFinishes } from './ideal.ts';
import { jobsOf } from './jobs.ts';
import { run, type Contender, type Run } from './run.ts';

export interface MixedSettings {
  readonly seeds: readonly number[];
  readonly jobSeconds: number;
  readonly blockAdmission: readonly ('on' | 'off')[];
  readonly podsReadyTimeouts: readonly number[];
}

function numbers(flags: string, help: string, least: number, defaults: number[]) {
  const add = (text: string, given: number[]) => [...(given === defaults ? [] : given), wholeNumber(least, 1e6)(text)];
  return new Option(flags, help).argParser(add).default(defaults);
}

export const MIXED_OPTIONS = [
  numbers('--seeds <n...>', 'which sets of jobs (mixed)', 0, [1, 2, 3, 4, 5]),
  new Option('--job-seconds <n>', 'how long a job runs, on average (mixed)').argParser(positiveNumber).default(5),
  new Option('--block-admission <values...>', 'what Kueue alone tries (mixed)').choices(['on', 'off']).default(['off']),
  numbers('--pods-ready-timeouts <seconds...>', 'what Kueue alone tries (mixed)', 1, [5]),
];

/** Beside usher, the timeout is only for a job that cannot start at all. */
const USHER: Contender = { withUsher: true, blockAdmission: false, timeoutSeconds: 30 };

const nameOf = ({ withUsher, blockAdmission, timeoutSeconds }: Contender) =>
  withUsher ? 'usher' : `Kueue (${blockAdmission ? 'blocking, ' : ''}${timeoutSeconds} s)`;

/** A job that has not finished counts with the end of the run. */
const finishes = ({ jobs, seconds }: Run) => jobs.map(({ finishedAt }) => finishedAt ?? seconds);
const middle = (each: Run) => median(finishes(each));
const last = (each: Run) => Math.max(...finishes(each));
const finished = ({ jobs }: Run) => jobs.filter(({ finishedAt }) => finishedAt !== undefined).length;
const inPart = ({ jobs }: Run) => jobs.filter(({ partlyPlaced }) => partlyPlaced > HAND_OVER_S).length;
const lackedRoom = ({ jobs }: Run) => jobs.filter((job) => job.lackedRoom > 0).length;
const counts = (each: Run) =>
  `${finished(each)} of ${each.jobs.length} finish, ${inPart(each)} in part, ${lackedRoom(each)} lacked room`;
const timesOf = (each: Run) => `${middle(each).toFixed(1)} s, ${last(each).toFixed(1)} s`;

/** Kueue's best is the set-up that leaves the fewest jobs unfinished, and then has the earliest median. */
function pairOf(seed: number, runs: readonly Run[]) {
  const rivals = runs.filter(({ withUsher }) => !withUsher);
  const theirs = rivals.toSorted((a, b) => finished(b) - finished(a) || middle(a) - middle(b))[0]!;
  return { seed, ours: runs.find(({ withUsher }) => withUsher)!, theirs, runs };
}

type Pair = ReturnType<typeof pairOf>;

function linesOf({ seed, ours, theirs }: Pair): Line[] {
  return [
    {
      measure: `Mixed jobs on fixed nodes, seed ${seed}`,
      usher: counts(ours),
      against: `${counts(theirs)}, ${nameOf(theirs)}`,
      target: { text: 'all, and none', met: finished(ours) === ours.jobs.length && inPart(ours) === 0 },
    },
    {
      measure: '… the median finish, and the last',
      usher: timesOf(ours),
      against: timesOf(theirs),
      result: [middle, last].map((measure) => times(measure(ours) / measure(theirs))).join(', '),
    },
  ];
}

function overSeeds(pairs: readonly Pair[], what: string, measure: (each: Run) => number): Line {
  const [ours, theirs] = [pairs.map((pair) => measure(pair.ours)), pairs.map((pair) => measure(pair.theirs))];
  const ratios = ours.map((seconds, index) => seconds / theirs[index]!);
  return {
    measure: `Mixed jobs, ${what}, over ${pairs.length} seed(s)`,
    usher: spread(ours, ' s'),
    against: spread(theirs, ' s'),
    result: spread(ratios, '×', 2),
    target: atMost(median(ratios), 1),
  };
}

/** A model, and no measurement. */
function idealLines(pairs: readonly Pair[], keepsRoom: boolean): Line {
  const ratios = (ideal: (finishes: number[]) => number, measure: (each: Run) => number) =>
    pairs.map(({ theirs }) => ideal(idealFinishes(theirs.jobs, keepsRoom)) / measure(theirs));
  const both = [ratios(median, middle), ratios((all) => Math.max(...all), last)];
  return {
    measure: `… the median and the last under an ideal scheduler that keeps ${keepsRoom ? 'room by rank' : 'no room'}`,
    usher: '',
    result: both.map((each) => spread(each, '×', 2)).join(', '),
  };
}

export async function mixed(settings: MixedSettings): Promise<Report> {
  const { seeds, jobSeconds, blockAdmission, podsReadyTimeouts } = settings;
  const rivals = blockAdmission.flatMap((block) =>
    podsReadyTimeouts.map((timeoutSeconds) => ({ withUsher: false, blockAdmission: block === 'on', timeoutSeconds })),
  );
  const pairs: Pair[] = [];
  for (const seed of seeds) {
    const runs: Run[] = [];
    // They take turns to be first, so that a drift of the machine favours neither.
    for (const contender of seed % 2 ? [...rivals, USHER] : [USHER, ...rivals]) {
      const each = await scoped((defer) => run(defer, contender, jobsOf(seed, jobSeconds)));
      progress(`mixed: seed ${seed}, ${nameOf(each)}: ${counts(each)}, ${each.evictions} evictions; ${timesOf(each)}`);
      runs.push(each);
    }
    pairs.push(pairOf(seed, runs));
  }
  const summary = [overSeeds(pairs, 'the median finish', middle), overSeeds(pairs, 'the last finish', last)];
  const ideals = [idealLines(pairs, true), idealLines(pairs, false)];
  return {
    lines: [...pairs.flatMap(linesOf), ...summary, ...ideals],
    raw: pairs.map(({ seed, runs }) => ({ seed, runs })),
  };
}
